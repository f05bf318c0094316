//! One attempt at a turn, and the `command` runner.

mod steering;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use agent_client_protocol::v1::schema::StopReason;
use sprag_protocol::{
    InvocationId,
    runner::Runner,
    sandbox::{Again, News, Quit, Turn},
    steer::Message,
};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

pub(super) use self::steering::Hold;
use super::{
    Harness,
    narrate::Narrator,
    picks::{Picks, Unprompted, Verdict},
    process::{Output, Process, last_words},
    profiles::{self, Purpose},
    prompt,
    volume::Cell,
};

/// How long an agent has to take in the receipt that ends its turn.
pub(super) const LAST_MOMENT: Duration = Duration::from_millis(500);
const WITHDRAWN_WITHIN: Duration = Duration::from_secs(30);
const BEFORE_RETRY: Duration = Duration::from_secs(2);

/// How an agent ended by itself, and its last words.
pub(super) type Ending = (Quit, String);

pub(super) struct Attempt<'a> {
    pub harness: &'a Harness,
    pub id: InvocationId,
    pub turn: &'a Turn,
    pub cell: Cell,
    pub argv: Vec<String>,
    pub picks: Arc<Picks>,
    pub narrator: Narrator,
    pub stop: &'a CancellationToken,
}

impl Harness {
    /// Runs the agent until it ends or is stopped. Returns news only if its turn is still open.
    pub(super) async fn take_turn(
        self: &Arc<Self>,
        id: InvocationId,
        turn: Turn,
        stop: &CancellationToken,
    ) -> Option<News> {
        if turn.again == Some(Again::Retry) {
            stop.run_until_cancelled(tokio::time::sleep(BEFORE_RETRY)).await?;
        }
        let ending = self.attempt(id, &turn, stop).await;
        let (how, detail) =
            ending.unwrap_or_else(|error| Some((Quit::Unavailable, format!("{error:#}"))))?;
        Some(News::Quit { order: id, attempt: turn.attempt, how, detail })
    }

    async fn attempt(
        self: &Arc<Self>,
        id: InvocationId,
        turn: &Turn,
        stop: &CancellationToken,
    ) -> anyhow::Result<Option<Ending>> {
        let brief = &turn.brief;
        let home = format!("agent-{}", turn.agent);
        let mut cell =
            self.volume.cell(&home, brief.access, brief.cwd.as_deref(), &brief.runner.argv()[0])?;
        // Agents name this folder to their model, so a new one would spoil the prompt cache.
        let mut conversation = DefaultHasher::new();
        (self.volume.repos(), turn.conversation).hash(&mut conversation);
        cell.policy.temporary = Some(format!("{:x}", conversation.finish()));
        cell.set([("SPRAG_CONVERSATION", turn.conversation.to_string())]);
        let argv = profiles::equip(
            &mut cell,
            &brief.runner,
            Purpose::Turn { menu: &self.volume.own("bin/sprag") },
            brief.model.as_deref(),
            brief.thinking.as_deref(),
            turn.stand_in.as_ref(),
        )?;
        let (picks, _server, unprompted) = Picks::open(self.clone(), id, turn, &mut cell).await?;
        let attempt = Attempt {
            harness: self,
            id,
            turn,
            cell,
            argv,
            picks,
            narrator: self.narrator(id, Some(turn)),
            stop,
        };
        let ending = match brief.runner {
            Runner::Command(_) => attempt.run_program(unprompted).await,
            _ => attempt.converse(unprompted).await,
        };
        attempt.picks.close().await;
        match attempt.picks.verdict.get() {
            // Its order is about to be withdrawn. Were it not, the turn must not hang.
            Some(Verdict::TurnComplete) => {
                let waited = stop.run_until_cancelled(tokio::time::sleep(WITHDRAWN_WITHIN)).await;
                Ok(waited.map(|()| (Quit::Stopped, "it was told that its turn was over".into())))
            }
            Some(Verdict::RanAway(why)) => Ok(Some((Quit::RanAway, why.clone()))),
            None => ending,
        }
    }
}

impl Attempt<'_> {
    /// The file that says that this conversation is not empty, and how to find it again.
    pub fn conversation_file(&self) -> PathBuf {
        self.harness.volume.own(&format!("conversation-{}", self.turn.conversation))
    }

    /// Resolves when the agent must be stopped.
    pub async fn interrupted(&self) {
        self.stop.run_until_cancelled(self.picks.verdict.wait()).await;
    }

    /// The attempt's first prompt, which ends with the `messages` that were waiting for it.
    pub fn opening(&self, empty: bool) -> (String, Vec<Message>) {
        let (text, messages) = (prompt::compose(self.turn, empty), self.messages());
        (self.narrated(text, &messages), messages)
    }

    /// Tells the run that the agent has its prompt, and then lets it pick.
    pub async fn prompted(&self, messages: &[Message], unprompted: Unprompted) {
        self.harness
            .report(self.id, News::Prompted { order: self.id, attempt: self.turn.attempt })
            .await;
        self.steered(messages, true).await;
        drop(unprompted);
    }

    /// Tells the transcript how a prompt ended: by itself, or else because sprag ended it.
    pub fn narrate_stop(&self, how: Option<Result<StopReason, String>>) {
        let how = how.unwrap_or(Ok(match self.picks.verdict.get() {
            Some(Verdict::TurnComplete) => StopReason::EndTurn,
            _ => StopReason::Cancelled,
        }));
        self.narrator.stop(how.as_ref().copied().map_err(String::as_str));
    }

    async fn run_program(&self, unprompted: Unprompted) -> anyhow::Result<Option<Ending>> {
        let mut process = Process::start(&self.cell, &self.argv, Output::Tailed)?;
        let (text, messages) = self.opening(!self.conversation_file().exists());
        process.narrate(&self.narrator);
        let mut input = process.child.stdin.take().expect("it is piped");
        // A program need not read its prompt.
        tokio::spawn(async move { input.write_all(text.as_bytes()).await });
        tokio::fs::write(self.conversation_file(), "").await?;
        self.prompted(&messages, unprompted).await;
        let ended = tokio::select! {
            status = process.child.wait() => Some(status?),
            () = self.interrupted() => None,
            never = self.decline_messages() => match never {},
        };
        if ended.is_none() && self.picks.owes_a_moment() {
            let _ = tokio::time::timeout(LAST_MOMENT, process.child.wait()).await;
        }
        let (_, output) = process.end().await;
        self.narrate_stop(ended.map(|status| match status.success() {
            true => Ok(StopReason::EndTurn),
            false => Err(status.to_string()),
        }));
        tracing::info!(agent = self.turn.agent, output, "the agent ended");
        Ok(ended.map(|status| match last_words(&output) {
            "" => (Quit::Stopped, status.to_string()),
            words => (Quit::Stopped, format!("{status}: {words}")),
        }))
    }
}
