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
    killed_before: Option<u64>,
}

/// What becomes of a program's standard output.
pub(super) enum Output {
    /// The caller reads it.
    Piped,
    /// It joins standard error in the tail.
    Tailed,
    /// This terminal has its input, output and errors.
    Terminal(OwnedFd),
}

impl Process {
    pub fn start(cell: &Cell, argv: &[impl AsRef<str>], output: Output) -> anyhow::Result<Self> {
        let program = argv[0].as_ref();
        which::which_in(program, cell.env.get("PATH"), &cell.cwd)
            .ok()
            .with_context(|| format!("`{program}` is not on PATH, or is not a program"))?;
        let (reader, writer) = std::io::pipe()?;
        let mut policy = cell.policy.clone();
        let (input, output, errors): (Stdio, Stdio, Stdio) = match output {
            Output::Piped => (Stdio::piped(), Stdio::piped(), writer.into()),
            Output::Tailed => (Stdio::piped(), writer.try_clone()?.into(), writer.into()),
            Output::Terminal(terminal) => {
                policy.terminal = true;
                policy.write.push("/dev/tty".into());
                (terminal.try_clone()?.into(), terminal.try_clone()?.into(), terminal.into())
            }
        };
        let child = Command::new(confine::own_program()?)
            .args(["warden", &serde_json::to_string(&policy)?, "--"])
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
            .stdin(input)
            .stdout(output)
            .stderr(errors)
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
        Ok(Self { child, tail, killed_before: killed_for_memory() })
    }

    /// Puts its output, from the start, in the transcript.
    pub fn narrate(&mut self, _narrator: &super::narrate::Narrator) {}

    /// Ends it and all that it started, unless it has ended. Returns how, and its last output.
    pub async fn end(mut self) -> (Option<ExitStatus>, String) {
        self.signal();
        let status = self.child.wait().await.ok();
        // Only where orphans cannot be adopted can one still hold the pipe.
        let tail = tokio::time::timeout(Duration::from_secs(1), &mut self.tail).await;
        let mut tail = tail.ok().and_then(Result::ok).unwrap_or_default();
        // The cut may have fallen inside a character.
        while tail.pop_front_if(|byte| *byte & 0xc0 == 0x80).is_some() {}
        let mut tail = String::from_utf8_lossy(tail.make_contiguous()).into_owned();
        if killed_for_memory() > self.killed_before {
            tail += "\n[sprag] A process ran out of memory and was killed; raise the workspace's `memory`.\n";
        }
        (status, tail)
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

/// How many of this container's processes the kernel has killed for memory. Where it kills only one
/// of them, nothing else tells of it.
fn killed_for_memory() -> Option<u64> {
    let files = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
    let text = files.iter().find_map(|file| std::fs::read_to_string(file).ok())?;
    text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// The end of some output, short enough for a reason.
pub(super) fn last_words(output: &str) -> &str {
    let output = output.trim();
    &output[output.ceil_char_boundary(output.len().saturating_sub(400))..]
}
