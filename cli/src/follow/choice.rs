//! Which view follows a run.

use std::{io::IsTerminal, path::PathBuf, sync::OnceLock};

use crate::terminal::is_attended;

/// What the command line says that bears on the two-pane view.
pub static FLAGS: OnceLock<Flags> = OnceLock::new();

pub struct Flags {
    pub plain: bool,
    /// The variables with which another `sprag` reaches the same deployment.
    pub passed_on: Vec<(&'static str, PathBuf)>,
}

/// Whether a run is followed in two panes, rather than in plain lines.
pub fn takes_panes() -> bool {
    let variable = |name| std::env::var(name).unwrap_or_default();
    is_attended()
        && std::io::stdout().is_terminal()
        && !FLAGS.get().is_some_and(|flags| flags.plain)
        && ["", "0", "false"].contains(&variable("CI").as_str())
        && !["", "dumb"].contains(&variable("TERM").as_str())
}
