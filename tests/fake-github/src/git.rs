//! A bare repository, worked on with git's plumbing.

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
    path::PathBuf,
    process::Command,
};

pub struct Git(PathBuf);

/// Git with none of the machine's or the user's settings, reading `input`.
pub fn command(input: &[u8]) -> Command {
    let mut stdin = tempfile::tempfile().expect("a temporary file");
    stdin.write_all(input).and_then(|()| stdin.rewind()).expect("git's input is written");
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).stdin(stdin);
    git.env("GIT_CONFIG_NOSYSTEM", "1");
    git
}

impl Git {
    pub fn init(path: PathBuf) -> Self {
        std::fs::create_dir_all(&path).expect("the repository's folder is made");
        let git = Self(path);
        git.must(&["init", "--bare", "--template=", "--initial-branch=main"], "");
        for (key, value) in [
            ("user.name", "GitHub"),
            ("user.email", "noreply@example.com"),
            ("http.receivepack", "true"),
            ("receive.hideRefs", "refs/pull"),
            ("receive.autogc", "false"),
            ("uploadpack.allowReachableSHA1InWant", "true"),
            ("uploadpack.allowFilter", "true"),
        ] {
            git.must(&["config", key, value], "");
        }
        let first = git.commit(None, "acme", &[("README.md", "# Widgets\n")]);
        git.set("refs/heads/main", &first);
        git
    }

    fn run(&self, args: &[&str], input: &str) -> Result<String, String> {
        let mut git = command(input.as_bytes());
        let output = git.env("GIT_DIR", &self.0).args(args).output().expect("git runs");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn must(&self, args: &[&str], input: &str) -> String {
        self.run(args, input).unwrap_or_else(|why| panic!("git {args:?}: {why}")).trim().into()
    }

    pub fn resolve(&self, name: &str) -> Option<String> {
        let commit = format!("{name}^{{commit}}");
        let found = self.run(&["rev-parse", "--verify", "--end-of-options", &commit], "");
        found.ok().map(|sha| sha.trim().into())
    }

    pub fn branches(&self) -> BTreeMap<String, String> {
        let format = "--format=%(refname:lstrip=2) %(objectname)";
        let lines = self.must(&["for-each-ref", format, "refs/heads"], "");
        let pairs = lines.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(name, sha)| (name.into(), sha.into())).collect()
    }

    pub fn set(&self, reference: &str, sha: &str) {
        self.must(&["update-ref", reference, sha], "");
    }

    pub fn file(&self, commit: &str, path: &str) -> Option<String> {
        self.run(&["cat-file", "blob", &format!("{commit}:{path}")], "").ok()
    }

    pub fn contains(&self, commit: &str, ancestor: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", ancestor, commit], "").is_ok()
    }

    /// A commit that writes these files. It moves no branch.
    pub fn commit(&self, parent: Option<&str>, author: &str, files: &[(&str, &str)]) -> String {
        self.must(&["read-tree", parent.unwrap_or("--empty")], "");
        for (path, content) in files {
            let blob = self.must(&["hash-object", "-w", "--stdin"], content);
            self.must(&["update-index", "--add", "--cacheinfo", "100644", &blob, path], "");
        }
        let tree = self.must(&["write-tree"], "");
        self.commit_tree(&tree, parent.as_slice(), author, "Change some files")
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], author: &str, message: &str) -> String {
        let name = format!("user.name={author}");
        let mut args = vec!["-c", &name, "commit-tree", tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.must(&args, message)
    }

    /// The tree that merging gives, unless they conflict.
    pub fn merged_tree(&self, base: &str, head: &str) -> Option<String> {
        self.run(&["merge-tree", "--write-tree", base, head], "").ok().map(|t| t.trim().into())
    }
}
