//! Asking a person.

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    sync::{LazyLock, OnceLock},
};

use anyhow::Context;
use tokio::sync::{Mutex, mpsc};

use crate::print::harmless;

/// Read on a thread, so that a question can be dropped when it is answered elsewhere.
static LINES: LazyLock<Mutex<mpsc::UnboundedReceiver<String>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    Mutex::new(receiver)
});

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

pub fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Forgets what was typed before now, which cannot be an answer to what is about to be shown.
pub async fn discard_typing() {
    let mut lines = LINES.lock().await;
    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    while lines.try_recv().is_ok() {}
}

/// Asks until there is an answer. An empty line takes the `default`, if there is one.
pub async fn ask(question: &str, default: Option<&str>) -> anyhow::Result<String> {
    loop {
        let offer = default
            .filter(|default| !default.is_empty())
            .map(|default| format!(" [{default}]"))
            .unwrap_or_default();
        let _ = write!(std::io::stderr(), "{}", harmless(&format!("{question}{offer}: ")));
        let line = LINES.lock().await.recv().await.context("the terminal's input has ended")?;
        match (line.trim(), default) {
            ("", None) => {}
            ("", Some(answer)) | (answer, _) => return Ok(answer.to_owned()),
        }
    }
}

pub async fn confirm(question: &str) -> anyhow::Result<bool> {
    Ok(ask(&format!("{question} (yes or no)"), Some("no")).await?.to_lowercase().starts_with('y'))
}
