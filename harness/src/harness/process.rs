//! A confined program, as the harness holds it.

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::{Child, ChildStdout, Command},
    task::JoinHandle,
};

use super::{narrate::Narrator, volume::Cell};
use crate::confine::{self, Errand};

/// How much of the end of a program's output is kept.
const TAIL: usize = 16 << 10;
const OUT_OF_MEMORY: &str =
    "\n[sprag] A process ran out of memory and was killed; raise the workspace's `memory`.\n";

pub(super) struct Process {
    /// Its warden. Its input is piped, and so is its output where that was asked for.
    pub child: Child,
    reading: JoinHandle<()>,
    heard: Arc<Mutex<Heard>>,
    killed_before: Option<u64>,
}

/// What a program has written.
#[derive(Default)]
struct Heard {
    tail: VecDeque<u8>,
    narrator: Option<Narrator>,
    /// What the narrator has not had: the start of a character whose end is still to come.
    untold: Vec<u8>,
}

impl Heard {
    fn tell(&mut self, bytes: &[u8]) {
        let Some(narrator) = &self.narrator else { return };
        self.untold.extend(bytes);
        let unfinished = self.untold.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        let rest = self.untold.split_off(self.untold.len() - unfinished);
        narrator.output(String::from_utf8_lossy(&self.untold).into_owned());
        self.untold = rest;
    }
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
        cell.check(argv)?;
        Self::spawn(cell, argv, output)
            .with_context(|| format!("cannot run `{}`", argv[0].as_ref()))
    }

    /// Starts a script of the harness's own, which stops at its first failure.
    pub fn script(cell: &Cell, script: &str, arguments: &[&str]) -> anyhow::Result<Self> {
        Self::start(cell, &[&["sh", "-ec", script, "sh"], arguments].concat(), Output::Piped)
    }

    /// A warden that runs nothing until it is [sent on](Self::send_on) an errand.
    pub fn idle() -> anyhow::Result<Self> {
        let cell = Cell { cwd: "/".into(), ..Cell::default() };
        Self::spawn(&cell, &[] as &[&str], Output::Tailed)
    }

    /// Has an idle warden run a program, which gets no input.
    pub async fn send_on(mut self, cell: Cell, argv: Vec<String>) -> anyhow::Result<Self> {
        cell.check(&argv)?;
        let Cell { cwd, env, policy } = cell;
        let errand = serde_json::to_vec(&Errand { policy, cwd, env, argv })?;
        self.killed_before = killed_for_memory();
        self.child.stdin.take().expect("it is piped").write_all(&errand).await?;
        Ok(self)
    }

    pub fn if_alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    fn spawn(cell: &Cell, argv: &[impl AsRef<str>], output: Output) -> anyhow::Result<Self> {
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
            .spawn()?;
        let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let heard = Arc::new(Mutex::new(Heard::default()));
        let hearing = heard.clone();
        let reading = tokio::spawn(async move {
            let mut chunk = vec![0; TAIL];
            while let Ok(length @ 1..) = reader.read(&mut chunk).await {
                let mut heard = hearing.lock();
                heard.tell(&chunk[..length]);
                heard.tail.extend(&chunk[..length]);
                let excess = heard.tail.len().saturating_sub(TAIL);
                heard.tail.drain(..excess);
            }
        });
        Ok(Self { child, reading, heard, killed_before: killed_for_memory() })
    }

    /// Puts its output, from the start, in the transcript.
    pub fn narrate(&mut self, narrator: &Narrator) {
        let mut heard = self.heard.lock();
        heard.narrator = Some(narrator.clone());
        let so_far = Vec::from(heard.tail.clone());
        heard.tell(&so_far);
    }

    /// Gives what `consume` makes of its output, once it has succeeded.
    pub async fn finish<T, F: Future<Output = anyhow::Result<T>>>(
        mut self,
        consume: impl FnOnce(ChildStdout) -> F,
    ) -> anyhow::Result<T> {
        let consumed = consume(self.child.stdout.take().expect("it is piped")).await?;
        let status = self.child.wait().await?;
        ensure!(status.success(), "{}", last_words(&self.end().await.1));
        Ok(consumed)
    }

    /// Ends it and all that it started, unless it has ended. Returns how, and its last output.
    pub async fn end(mut self) -> (Option<ExitStatus>, String) {
        self.signal();
        let status = self.child.wait().await.ok();
        // Only where orphans cannot be adopted can one still hold the pipe.
        let _ = tokio::time::timeout(Duration::from_secs(1), &mut self.reading).await;
        let Heard { mut tail, narrator, untold } = std::mem::take(&mut *self.heard.lock());
        // The cut may have fallen inside a character.
        while tail.pop_front_if(|byte| *byte & 0xc0 == 0x80).is_some() {}
        let mut tail = String::from_utf8_lossy(tail.make_contiguous()).into_owned();
        let remark = if killed_for_memory() > self.killed_before { OUT_OF_MEMORY } else { "" };
        tail += remark;
        if let Some(narrator) = narrator {
            narrator.output(format!("{}{remark}", String::from_utf8_lossy(&untold)));
            narrator.tail(&tail);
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
        self.heard.lock().narrator = None;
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

/// The start of a program's output.
pub(super) async fn first_words(output: ChildStdout) -> anyhow::Result<String> {
    let mut said = Vec::new();
    output.take(1 << 20).read_to_end(&mut said).await?;
    Ok(format!("{:.8000}", String::from_utf8_lossy(&said).trim_end()))
}
