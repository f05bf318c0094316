//! One attempt at a turn, and the `command` runner.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use sprag_protocol::{
    InvocationId,
    model::{Model, Runner},
    sandbox::{Again, News, Quit, Turn},
};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::{
    Harness,
    narrate::Narrator,
    picks::{Picks, Unprompted, Verdict},
    process::{Output, Process, last_words},
    profiles::opencode,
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
        equip(&mut cell, turn)?;
        let (picks, _server, unprompted) = Picks::open(self.clone(), id, turn, &mut cell).await?;
        let attempt = Attempt {
            harness: self,
            id,
            turn,
            cell,
            picks,
            narrator: self.narrator(id, Some(turn)),
            stop,
        };
        let ending = match brief.runner {
            Runner::Command(_) => attempt.run_program(unprompted).await,
            Runner::Acp(_) | Runner::Opencode => attempt.converse(unprompted).await,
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

/// Tells the agent its model, and the stand-in for that model's key.
fn equip(cell: &mut Cell, turn: &Turn) -> anyhow::Result<()> {
    let brief = &turn.brief;
    cell.set([("SPRAG_CONVERSATION", turn.conversation.to_string())]);
    cell.set(
        [("SPRAG_MODEL", &brief.model), ("SPRAG_THINKING", &brief.thinking)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.clone()?))),
    );
    let model = brief.model.as_deref().map(Model::parse);
    if brief.runner == Runner::Opencode {
        let model = model.context("it has no model")?.map_err(anyhow::Error::msg)?;
        let stand_in = turn.stand_in.as_ref().with_context(|| {
            format!("there is no key for {} in {}", model.provider, model.variables().0)
        })?;
        cell.set(opencode::environment(&model, brief.thinking.as_deref(), stand_in));
    } else if let (Some(Ok(model)), Some(stand_in)) = (model, &turn.stand_in) {
        let (key, url) = model.variables();
        cell.set([(key, &stand_in.key), (url, &stand_in.url)]);
    }
    Ok(())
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

    /// Tells the run that the agent has its prompt, and then lets it pick.
    pub async fn prompted(&self, unprompted: Unprompted) {
        self.harness
            .report(self.id, News::Prompted { order: self.id, attempt: self.turn.attempt })
            .await;
        drop(unprompted);
    }

    async fn run_program(&self, unprompted: Unprompted) -> anyhow::Result<Option<Ending>> {
        let text = prompt::compose(self.turn, !self.conversation_file().exists());
        let mut process =
            Process::start(&self.cell, &self.turn.brief.runner.argv(), Output::Tailed)?;
        self.narrator.prompt(&text, None);
        process.narrate(&self.narrator);
        let mut input = process.child.stdin.take().expect("it is piped");
        // A program need not read its prompt.
        tokio::spawn(async move { input.write_all(text.as_bytes()).await });
        tokio::fs::write(self.conversation_file(), "").await?;
        self.prompted(unprompted).await;
        let ended = tokio::select! {
            status = process.child.wait() => Some(status?),
            () = self.interrupted() => None,
        };
        if ended.is_none() && self.picks.owes_a_moment() {
            let _ = tokio::time::timeout(LAST_MOMENT, process.child.wait()).await;
        }
        let (_, output) = process.end().await;
        tracing::info!(agent = self.turn.agent, output, "the agent ended");
        Ok(ended.map(|status| match last_words(&output) {
            "" => (Quit::Stopped, status.to_string()),
            words => (Quit::Stopped, format!("{status}: {words}")),
        }))
    }
}
