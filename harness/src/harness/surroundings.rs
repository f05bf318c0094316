//! What every program in a sandbox is given of the machine or the image that it runs on.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use sprag_protocol::sandbox::{Site, layout};

use crate::confine::readable::{DEVICES, User};

/// A pod's own, so its programs may use them as they are used to.
const SCRATCH: [&str; 3] = ["/dev", "/tmp", "/var/tmp"];

pub(super) struct Surroundings {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub env: BTreeMap<String, OsString>,
    pub path: Vec<PathBuf>,
    /// Whether programs run even where they cannot be confined.
    pub unconfined: bool,
    site: Site,
}

impl Surroundings {
    pub fn of(site: Site) -> std::io::Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path: Vec<_> =
            std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
        let variables = |wanted: &dyn Fn(&str) -> bool| -> BTreeMap<_, _> {
            std::env::vars_os()
                .filter_map(|(name, value)| {
                    Some((name.into_string().ok().filter(|name| wanted(name))?, value))
                })
                .collect()
        };
        Ok(match &site {
            Site::Local { data, home, options } => {
                let rustup = std::env::var_os("RUSTUP_HOME")
                    .map(PathBuf::from)
                    .or(home.as_ref().map(|home| home.join(".rustup")));
                let rustup = rustup.filter(|folder| folder.is_dir());
                let user = User { home: home.as_deref(), data };
                let read = user.readable(path.iter().chain(&rustup).cloned(), &options.allow_read);
                let mut env = variables(&|name| ["LANG", "LC_ALL", "TZ", "USER"].contains(&name));
                env.extend(rustup.map(|folder| ("RUSTUP_HOME".to_owned(), folder.into())));
                Self {
                    read,
                    write: DEVICES.map(PathBuf::from).to_vec(),
                    env,
                    path,
                    unconfined: options.unconfined,
                    site,
                }
            }
            // The container holds no secret, so its image's files and variables are all there to use.
            Site::Pod { solitary, .. } => {
                let image = fs::read_dir("/")?.flatten().map(|entry| entry.path());
                let read = image
                    .filter(|path| {
                        fs::canonicalize(path)
                            .is_ok_and(|real| !Path::new(layout::WORK).starts_with(real))
                    })
                    .collect();
                let env = variables(&|name| {
                    !name.starts_with("KUBERNETES_") && !name.starts_with("SPRAG_")
                });
                Self {
                    read,
                    write: SCRATCH.map(PathBuf::from).to_vec(),
                    env,
                    path,
                    unconfined: *solitary,
                    site,
                }
            }
        })
    }

    /// What a program that is named by its full path needs beyond [`read`](Self::read).
    pub fn toolchain(&self, program: &Path) -> Vec<PathBuf> {
        match &self.site {
            Site::Local { data, home, .. } if program.is_absolute() => {
                User { home: home.as_deref(), data }
                    .tools([program.into()].into_iter())
                    .into_iter()
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}
