//! What every confined program on a user's machine may read: the system and the toolchains on PATH.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

const SYSTEM: [&str; 15] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/home/linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/proc",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
];

/// Devices that hold nothing and are nobody's.
pub(crate) const DEVICES: [&str; 5] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

/// What a toolchain keeps beside its `bin`. The rest of that folder may be private, as
/// `~/.cargo/credentials.toml` is.
const BESIDE_BIN: [&str; 10] = [
    "include",
    "lib",
    "lib64",
    "libexec",
    "pkg",
    "pyvenv.cfg",
    "share",
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
];

/// Where the user's things are.
pub(crate) struct User<'a> {
    pub home: Option<&'a Path>,
    pub data: &'a Path,
}

impl User<'_> {
    /// The system, the `programs` (files, or folders of them) with their toolchains, and what the
    /// user has `allowed`. Never sprag's data, and the home folder only where it is allowed.
    pub fn readable(
        &self,
        programs: impl Iterator<Item = PathBuf>,
        allowed: &[PathBuf],
    ) -> Vec<PathBuf> {
        let mut readable = BTreeSet::new();
        for path in SYSTEM.iter().filter_map(real) {
            add_without(&path, &self.private(), &mut readable);
        }
        let tools = self.tools(
            programs
                .filter_map(real)
                .filter(|path| !readable.iter().any(|open| path.starts_with(open))),
        );
        readable.extend(tools);
        for path in allowed.iter().filter_map(real) {
            add_without(&path, real(self.data).as_slice(), &mut readable);
        }
        readable.into_iter().collect()
    }

    /// The `programs`, what any links among them lead to, and their toolchains.
    pub fn tools(&self, programs: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
        let mut tools = BTreeSet::new();
        for path in programs.filter_map(real) {
            let links = fs::read_dir(&path)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| entry.path().is_symlink());
            for target in links
                .filter_map(|link| real(link.path()))
                .filter(|target| target.is_file())
                .chain([path.clone()])
            {
                tools.extend(self.toolchain(target));
            }
        }
        let (private, data) = (self.private(), real(self.data));
        let harmless = |tool: &PathBuf| {
            !private.iter().any(|p| p.starts_with(tool))
                && !data.iter().any(|d| tool.starts_with(d))
        };
        tools.iter().filter_map(real).filter(harmless).collect()
    }

    fn private(&self) -> Vec<PathBuf> {
        [self.home, Some(self.data)].into_iter().flatten().filter_map(real).collect()
    }

    /// A program or a folder of programs, and what it needs around it to run.
    fn toolchain(&self, path: PathBuf) -> Vec<PathBuf> {
        let named = |path: &Path, name: &str| path.file_name() == Some(OsStr::new(name));
        if let Some(packages) = path.ancestors().filter(|outer| named(outer, "node_modules")).last()
        {
            return vec![packages.to_owned()];
        }
        let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let Some(prefix) = folder.parent() else { return vec![path] };
        // `~/lib` and `~/.local/share` are the user's own, and no toolchain's.
        let personal = |name: &str| match self.home.and_then(real) {
            Some(home) => prefix == home || (prefix == home.join(".local") && name == "share"),
            None => false,
        };
        let mut parts = vec![path.clone()];
        if named(folder, "shims") && !personal("") {
            parts.push(prefix.to_owned());
        } else if named(folder, "bin") {
            parts.extend(
                BESIDE_BIN.iter().filter(|name| !personal(name)).map(|name| prefix.join(name)),
            );
        }
        parts
    }
}

fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    fs::canonicalize(path).ok()
}

/// Landlock can only allow, so a folder with something private in it is allowed piece by piece.
fn add_without(path: &Path, private: &[PathBuf], readable: &mut BTreeSet<PathBuf>) {
    if private.iter().any(|private| path.starts_with(private) && private.parent().is_some()) {
        return;
    }
    if !private.iter().any(|private| private.starts_with(path)) {
        readable.insert(path.to_owned());
        return;
    }
    for entry in fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.path().is_symlink())
    {
        add_without(&entry.path(), private, readable);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each of `asked` is readable in a home that has `files`, with `path` on PATH.
    fn opens<const N: usize>(
        files: &[&str],
        path: &[&str],
        allowed: &[&str],
        asked: [&str; N],
    ) -> [bool; N] {
        let folder = tempfile::tempdir().unwrap();
        let home = real(folder.path()).unwrap();
        for file in files.iter().chain(&asked) {
            let (file, target) =
                file.split_once(" -> ").map_or((*file, None), |(link, to)| (link, Some(to)));
            fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
            match target {
                Some(target) => {
                    std::os::unix::fs::symlink(home.join(target), home.join(file)).unwrap()
                }
                None => fs::write(home.join(file), "").unwrap(),
            }
        }
        let user = User { home: Some(&home), data: &home.join(".local/share/sprag") };
        let allowed: Vec<_> = allowed.iter().map(|path| home.join(path)).collect();
        let readable = user.readable(path.iter().map(|folder| home.join(folder)), &allowed);
        asked.map(|file| readable.iter().any(|open| home.join(file).starts_with(open)))
    }

    #[test]
    fn a_toolchain_is_readable_and_the_credentials_beside_it_are_not() {
        let asked =
            [".cargo/bin/cargo", ".cargo/credentials.toml", "node/bin/node", "node/lib/x.js"];
        assert_eq!(opens(&[], &[".cargo/bin", "node/bin"], &[], asked), [true, false, true, true]);
    }

    #[test]
    fn personal_folders_on_path_open_nothing_else() {
        let asked = [".local/bin/tool", ".local/share/keyrings/login", "lib/notes", ".ssh/id"];
        assert_eq!(
            opens(&["bin/tool"], &[".local/bin", "bin", ""], &[], asked),
            [true, false, false, false]
        );
    }

    #[test]
    fn a_linked_program_brings_its_packages() {
        let files =
            ["bin/agent -> apps/node_modules/agent/bin/agent", "apps/node_modules/agent/bin/agent"];
        let asked = ["apps/node_modules/other/index.js", "apps/.env"];
        assert_eq!(opens(&files, &["bin"], &[], asked), [true, false]);
    }

    #[test]
    fn allowing_the_home_folder_still_hides_the_data_in_it() {
        let asked = ["notes.txt", ".local/share/fonts/a", ".local/share/sprag/server.json"];
        assert_eq!(opens(&[], &[], &[""], asked), [true, true, false]);
    }
}
