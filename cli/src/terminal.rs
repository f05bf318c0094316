//! Asking a person.

use std::{
    io::{IsTerminal, Write},
    time::Duration,
};

use anyhow::Context;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    termios::{QueueSelector, tcflush},
};

use crate::print::harmless;

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Forgets what was typed before now, which cannot be an answer to what is about to be shown.
pub fn discard_typing() {
    let _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
}

/// Reads only once a line is there, so a question that is dropped takes no keys from what follows.
async fn read_line() -> anyhow::Result<String> {
    let is_there =
        || poll(&mut [PollFd::new(&std::io::stdin(), PollFlags::IN)], Some(&Timespec::default()));
    while matches!(is_there(), Ok(0) | Err(Errno::INTR)) {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(std::io::stdin().lines().next().context("the terminal's input has ended")??)
}

/// Asks until there is an answer. An empty line takes the `default`, if there is one.
pub async fn ask(question: &str, default: Option<&str>) -> anyhow::Result<String> {
    loop {
        let offer = default
            .filter(|default| !default.is_empty())
            .map(|default| format!(" [{default}]"))
            .unwrap_or_default();
        let _ = write!(std::io::stderr(), "{}", harmless(&format!("{question}{offer}: ")));
        let line = read_line().await?;
        match (line.trim(), default) {
            ("", None) => {}
            ("", Some(answer)) | (answer, _) => return Ok(answer.to_owned()),
        }
    }
}

pub async fn confirm(question: &str) -> anyhow::Result<bool> {
    Ok(is_yes(&ask(&format!("{question} (yes or no)"), Some("no")).await?))
}

pub fn is_yes(typed: &str) -> bool {
    ["y", "yes"].contains(&typed.to_lowercase().as_str())
}
