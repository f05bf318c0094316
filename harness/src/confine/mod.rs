//! Running a program that is not trusted.
//!
//! The harness starts `sprag warden`, which starts `sprag confine`, which restricts itself and
//! becomes the program. The warden stays outside the restriction, so the program can neither
//! signal nor trace it, and it outlives everything that the program starts.

#[cfg(target_os = "linux")]
mod linux;
pub(crate) mod readable;
mod warden;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as system;
pub use self::warden::warden;

/// The program's environment reaches the warden with this before each name, and loses it only
/// once the program is confined.
pub(crate) const ENV_PREFIX: &str = "SPRAG_CELL_";

/// What a program may touch. Everything else in the file system is closed to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// What it may read and run.
    pub read: Vec<PathBuf>,
    /// What it may also change.
    pub write: Vec<PathBuf>,
    /// Whether it runs all the same where it cannot be confined.
    pub unconfined: bool,
    /// Refuses every Unix socket, as on a kernel that cannot tell whose one is. Only tests set it.
    pub no_unix_sockets: bool,
    /// The name of its temporary folder; else a random one.
    pub temporary: Option<String>,
    /// The variables that name that folder, beside `TMPDIR`.
    pub temporary_aliases: Vec<String>,
    /// Whether its standard input is a terminal of its own, which it then controls.
    pub terminal: bool,
    /// Files to put in place for it. They are written once it is confined, so a link that it left
    /// there leads nowhere that it could not write itself. Any process can see their text.
    pub files: Vec<(PathBuf, String)>,
}

/// A program for a warden that was started before it was known. Of its policy, what concerns the
/// temporary folder comes too late.
#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    pub policy: Policy,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
    pub argv: Vec<String>,
}

/// Why programs cannot be confined on this machine, if they cannot.
pub fn unconfinable() -> Option<String> {
    system::unconfinable()
}

/// Restricts this process by `policy`, which is JSON, and replaces it with `argv`. Without any, it
/// first waits for an [`Errand`] on its standard input.
pub fn confine(policy: &str, argv: &[OsString]) -> anyhow::Result<Infallible> {
    let mut policy: Policy = serde_json::from_str(policy)?;
    let (mut argv, mut env) = (argv.to_vec(), BTreeMap::new());
    if argv.is_empty() {
        let mut errand: Errand = serde_json::from_reader(std::io::stdin().lock())?;
        std::env::set_current_dir(errand.cwd)?;
        errand.policy.write.append(&mut policy.write);
        (policy, argv, env) =
            (errand.policy, errand.argv.into_iter().map(Into::into).collect(), errand.env);
    }
    // A session of its own has no terminal, and no other process in its group.
    rustix::process::setsid()?;
    if policy.terminal {
        rustix::process::ioctl_tiocsctty(std::io::stdin())?;
    }
    match unconfinable() {
        None => system::restrict(&policy).context("cannot confine the program")?,
        Some(_) if policy.unconfined => {}
        Some(why) => anyhow::bail!("cannot confine the program: {why}"),
    }
    for (path, text) in &policy.files {
        replace(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (program, arguments) = argv.split_first().context("there is no program to run")?;
    env.extend(std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix(ENV_PREFIX)?.to_owned(), value))
    }));
    Err(Command::new(program).args(arguments).env_clear().envs(env).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}

/// In one step, since another turn of the same agent may be reading it.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    sprag_client::local::write_private(path, text.as_bytes())
}

/// Keeps other processes of the same user from reading this one's memory and environment.
pub(crate) fn hide_memory() -> std::io::Result<()> {
    system::hide_memory()
}

/// This very binary, even if a newer one has since been installed over it.
pub(crate) fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn unconfinable() -> Option<String> {
        Some("that takes Linux's Landlock".to_owned())
    }

    pub fn restrict(_: &super::Policy) -> anyhow::Result<()> {
        anyhow::bail!("that takes Linux's Landlock")
    }

    pub fn hide_memory() -> std::io::Result<()> {
        Ok(())
    }

    pub fn adopt_orphans() -> std::io::Result<()> {
        Ok(())
    }

    pub fn children() -> Vec<rustix::process::Pid> {
        Vec::new()
    }
}
