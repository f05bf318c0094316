//! Where things are in a workspace's volume, and what each program may touch.
//!
//! `repos/NAME` are the checkouts, `homes/` has a home for each agent and one for commands,
//! `tools/` is for `setup` to fill, and `harness/` is the harness's own. The harness never opens a
//! file that a program could have made.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use sprag_protocol::{sandbox::Access, workspace::Plan};

use super::{interactive::Joinable, surroundings::Surroundings};
use crate::{
    confine::{self, Policy},
    link::Setup,
};

/// What a checkout's `origin` starts with. Git rewrites it to the custodian's address of the day.
pub(super) const ORIGIN: &str = "sprag://";
/// Linux takes 128 KiB, a variable's name included.
const LONGEST_WORD: usize = 130_000;

pub(super) struct Volume {
    pub plan: Plan,
    pub surroundings: Surroundings,
    /// The terminals of the `interactive` invocations under way in it.
    pub terminals: Joinable,
    root: PathBuf,
}

/// Everything about a program's surroundings.
#[derive(Default)]
pub(super) struct Cell {
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
    pub policy: Policy,
}

impl Cell {
    /// Has a file in its home written before it starts. `text` must hold no secret.
    pub fn seed(&mut self, name: &str, text: impl ToString) {
        self.policy.files.push((Path::new(&self.env["HOME"]).join(name), text.to_string()));
    }

    pub fn finds(&self, program: &str) -> bool {
        which::which_in(program, self.env.get("PATH"), &self.cwd).is_ok()
    }

    /// Refuses what the system would not start.
    pub fn check(&self, argv: &[impl AsRef<str>]) -> anyhow::Result<()> {
        let program = argv[0].as_ref();
        ensure!(self.finds(program), "`{program}` is not on PATH, or is not a program");
        let values = self.env.values().map(|value| value.as_encoded_bytes());
        for word in argv.iter().map(|word| word.as_ref().as_bytes()).chain(values) {
            ensure!(
                word.len() <= LONGEST_WORD && !word.contains(&0),
                "cannot run `{program}`: an argument or a variable holds a NUL, or more than {LONGEST_WORD} bytes"
            );
        }
        Ok(())
    }

    pub fn set<V: Into<OsString>>(
        &mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, V)>,
    ) {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
}

impl Volume {
    pub fn new(setup: Setup, plan: Plan, git_url: String) -> anyhow::Result<Self> {
        let (bin, program) = (setup.volume.join("harness/bin"), std::env::current_exe()?);
        fs::create_dir_all(&bin)?;
        let _ = fs::remove_file(bin.join("sprag"));
        std::os::unix::fs::symlink(&program, bin.join("sprag"))?;

        let (tools, mut surroundings) = (setup.volume.join("tools"), Surroundings::of(setup.site)?);
        fs::create_dir_all(tools.join("bin"))?;
        surroundings.read.extend([program, bin.clone(), tools.clone()]);
        let rewrite = format!("url.{git_url}.insteadOf");
        let fixed = [
            ("TERM", "dumb"),
            ("GIT_AUTHOR_NAME", "sprag"),
            ("GIT_AUTHOR_EMAIL", "sprag@localhost"),
            ("GIT_COMMITTER_NAME", "sprag"),
            ("GIT_COMMITTER_EMAIL", "sprag@localhost"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", &rewrite),
            ("GIT_CONFIG_VALUE_0", ORIGIN),
            ("NO_PROXY", "127.0.0.1"),
        ];
        let path =
            std::env::join_paths([&bin, &tools.join("bin")].into_iter().chain(&surroundings.path))?;
        let env = fixed
            .map(|(name, value)| (name, value.into()))
            .into_iter()
            .chain([("PATH", path), ("SPRAG_TOOLS", tools.into())]);
        surroundings.env.extend(env.map(|(name, value)| (name.to_owned(), value)));
        Ok(Self { plan, surroundings, terminals: Joinable::default(), root: setup.volume })
    }

    pub fn repos(&self) -> PathBuf {
        self.root.join("repos")
    }

    /// No checkout's name starts with a dot.
    pub fn worktrees(&self) -> PathBuf {
        self.repos().join(".worktrees")
    }

    /// Where work happens unless an order says otherwise.
    fn first(&self) -> PathBuf {
        self.plan.repos.keys().next().map_or_else(|| self.repos(), |name| self.repos().join(name))
    }

    /// One of the harness's own files, in a folder that exists.
    pub fn own(&self, name: &str) -> PathBuf {
        self.root.join("harness").join(name)
    }

    /// The surroundings of the harness's own git, which may run what an agent has configured.
    pub fn git_cell(&self, access: Access) -> io::Result<Cell> {
        let mut cell = self.bare_cell("git", self.repos())?;
        (if access == Access::Write { &mut cell.policy.write } else { &mut cell.policy.read })
            .push(self.repos());
        Ok(cell)
    }

    /// The surroundings of an agent or a command. It may change only the checkout that it works in.
    pub fn cell(
        &self,
        home: &str,
        access: Access,
        cwd: Option<&str>,
        program: &str,
    ) -> anyhow::Result<Cell> {
        let cwd = cwd.unwrap_or_default();
        let start = if self.plan.repos.contains_key(cwd) && !self.first().join(cwd).exists() {
            self.repos()
        } else {
            self.first()
        };
        let folder = fs::canonicalize(start.join(cwd))
            .with_context(|| format!("the workspace has no folder `{cwd}`"))?;
        let repos = fs::canonicalize(self.repos())?;
        ensure!(folder.starts_with(&repos), "`{cwd}` is outside the workspace");
        let worked_in = self
            .plan
            .repos
            .keys()
            .map(|name| repos.join(name))
            .find(|checkout| folder.starts_with(checkout));

        if let Some(why) = confine::unconfinable().filter(|_| access != Access::Write) {
            anyhow::bail!("its `access` cannot be enforced here: {why}");
        }
        let worktree = folder
            .ancestors()
            .find(|outer| outer.parent() == Some(&repos.join(".worktrees")))
            .map(Path::to_owned);
        let mut cell = self.bare_cell(home, folder)?;
        match access {
            Access::None => cell.cwd = cell.env["HOME"].clone().into(),
            Access::Read => cell.policy.read.push(repos),
            Access::Write => {
                cell.policy.read.push(repos);
                cell.policy.write.extend(match worktree {
                    Some(worktree) => vec![worktree, self.first().join(".git")],
                    None => vec![worked_in.unwrap_or_else(|| self.first())],
                });
            }
        }
        cell.set(self.plan.env.clone());
        cell.set([("PWD", cell.cwd.clone())]);
        cell.policy.read.extend(self.surroundings.toolchain(Path::new(program)));
        Ok(cell)
    }

    /// The surroundings of `setup`, which alone may add tools.
    pub fn setup_cell(&self, program: &str) -> anyhow::Result<Cell> {
        let mut cell = self.cell("commands", Access::Write, None, program)?;
        cell.policy.write.extend([self.root.join("tools"), self.repos()]);
        Ok(cell)
    }

    fn bare_cell(&self, home: &str, cwd: PathBuf) -> io::Result<Cell> {
        let home = self.root.join("homes").join(home);
        fs::create_dir_all(&home)?;
        let Surroundings { read, write, env, unconfined, .. } = &self.surroundings;
        let write = write.iter().cloned().chain([home.clone()]).collect();
        let policy =
            Policy { read: read.clone(), write, unconfined: *unconfined, ..Policy::default() };
        let mut cell = Cell { cwd, env: env.clone(), policy };
        cell.set([("HOME", home)]);
        Ok(cell)
    }
}
