//! A confined program, as the harness holds it.

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
    task::JoinHandle,
};

use super::volume::Cell;
use crate::confine;

/// How much of the end of a program's output is kept.
const TAIL: usize = 16 << 10;

pub(super) struct Process {
    /// Its warden. Its input is piped, and so is its output where that was asked for.
    pub child: Child,
    tail: JoinHandle<VecDeque<u8>>,
}

/// What becomes of a program's standard output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// The caller reads it.
    Piped,
    /// It joins standard error in the tail.
    Tailed,
}

impl Process {
    pub fn start(cell: &Cell, argv: &[impl AsRef<str>], output: Output) -> anyhow::Result<Self> {
        let program = argv[0].as_ref();
        which::which_in(program, cell.env.get("PATH"), &cell.cwd)
            .ok()
            .with_context(|| format!("`{program}` is not on PATH, or is not a program"))?;
        let (reader, writer) = std::io::pipe()?;
        let child = Command::new(confine::own_program()?)
            .args(["warden", &serde_json::to_string(&cell.policy)?, "--"])
            .args(argv.iter().map(AsRef::as_ref))
            .current_dir(&cell.cwd)
            .env_clear()
            // The warden is not confined, so nothing that a workflow sets may reach its loader.
            .envs(
                cell.env
                    .iter()
                    .map(|(name, value)| (format!("{}{name}", confine::ENV_PREFIX), value)),
            )
            .envs(std::env::var_os("TMPDIR").map(|folder| ("TMPDIR", folder)))
            .stdin(Stdio::piped())
            .stdout(if output == Output::Piped {
                Stdio::piped()
            } else {
                writer.try_clone()?.into()
            })
            .stderr(writer)
            .spawn()
            .with_context(|| format!("cannot run `{program}`"))?;
        let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let tail = tokio::spawn(async move {
            let (mut tail, mut chunk) = (VecDeque::new(), vec![0; TAIL]);
            while let Ok(length @ 1..) = reader.read(&mut chunk).await {
                tail.extend(&chunk[..length]);
                tail.drain(..tail.len().saturating_sub(TAIL));
            }
            tail
        });
        Ok(Self { child, tail })
    }

    /// Ends it and all that it started, unless it has ended. Returns how, and its last output.
    pub async fn end(mut self) -> (Option<ExitStatus>, String) {
        self.signal();
        let status = self.child.wait().await.ok();
        // Only where orphans cannot be adopted can one still hold the pipe.
        let tail = tokio::time::timeout(Duration::from_secs(1), &mut self.tail).await;
        let mut tail = tail.ok().and_then(Result::ok).unwrap_or_default();
        // The cut may have fallen inside a character.
        while tail.pop_front_if(|byte| *byte & 0xc0 == 0x80).is_some() {}
        (status, String::from_utf8_lossy(tail.make_contiguous()).into_owned())
    }

    fn signal(&self) {
        if let Some(warden) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(warden, Signal::TERM);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal();
    }
}

/// The end of some output, short enough for a reason.
pub(super) fn last_words(output: &str) -> &str {
    let output = output.trim();
    &output[output.ceil_char_boundary(output.len().saturating_sub(400))..]
}
