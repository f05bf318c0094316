//! An open session, from its first prompt until the agent ends or is stopped.
//!
//! Agents differ in what they make of a prompt in the middle of another, but all can be cancelled
//! and prompted again. So that is how a person's message, or a late answer, gets in.

use std::time::Duration;

use agent_client_protocol::{
    Agent, Error,
    v1::{
        ConnectionTo,
        schema::{
            CancelNotification, ContentBlock, PromptRequest, PromptResponse, SessionId, StopReason,
            TextContent,
        },
    },
};
use futures::future::BoxFuture;
use sprag_protocol::sandbox::{News, Quit};
use tokio::{sync::watch, time::timeout};

use super::{Watch, describe};
use crate::harness::{
    process::last_words,
    prompt,
    turn::{Attempt, Ending, Hold, LAST_MOMENT},
};

/// How long an agent has to save its conversation when it is being stopped.
const CANCEL_WITHIN: Duration = Duration::from_secs(5);
/// One that takes longer to make way for a message is started again.
const MAKE_WAY_WITHIN: Duration = Duration::from_secs(30);
/// How far an agent's news of a tool call's end may lag behind its next call to the model.
const LAG: Duration = Duration::from_secs(2);
const BETWEEN_HOLDS: Duration = Duration::from_millis(100);

type Reply = BoxFuture<'static, Result<PromptResponse, Error>>;

pub(super) struct Talk<'a> {
    pub attempt: &'a Attempt<'a>,
    pub agent: &'a ConnectionTo<Agent>,
    pub session: SessionId,
    pub watch: &'a watch::Sender<Watch>,
}

impl Talk<'_> {
    pub fn prompt(&self, text: String) -> Reply {
        self.watch.send_modify(Watch::begin_prompt);
        let text = vec![ContentBlock::Text(TextContent::new(text))];
        Box::pin(
            self.agent.send_request(PromptRequest::new(self.session.clone(), text)).block_task(),
        )
    }

    /// Returns an ending only if the agent came to one by itself.
    pub async fn follow(&self, mut reply: Reply) -> Option<Ending> {
        let attempt = self.attempt;
        loop {
            let hold = tokio::select! {
                biased;
                () = attempt.interrupted() => break,
                reply = &mut reply => {
                    let ending = self.judge(reply);
                    if ending.0 != Quit::Stopped || !attempt.expects_news().await? {
                        return Some(ending);
                    }
                    None
                }
                hold = self.moment_to_speak() => {
                    if !self.cancel(&mut reply, MAKE_WAY_WITHIN).await {
                        return Some((Quit::Stopped, "it did not make way for a message".into()));
                    }
                    hold
                }
            };
            reply = self.speak().await?;
            drop(hold);
        }
        if attempt.picks.owes_a_moment() {
            let _ = timeout(LAST_MOMENT, self.until(Watch::is_between_calls)).await;
        }
        self.cancel(&mut reply, CANCEL_WITHIN).await;
        None
    }

    fn judge(&self, reply: Result<PromptResponse, Error>) -> Ending {
        let watch = self.watch.borrow();
        let said = last_words(&watch.said);
        let how = match reply {
            Ok(_) if watch.failed => Err(format!("the model failed: {said}")),
            Ok(reply) => Ok(reply.stop_reason),
            Err(error) => Err(describe(&error)),
        };
        self.attempt.narrate_stop(Some(how.clone()));
        match how {
            Ok(StopReason::Refusal) => (Quit::ModelError, format!("the model refused: {said}")),
            Ok(_) => (Quit::Stopped, format!("it last said: {said}")),
            Err(why) => (Quit::ModelError, why),
        }
    }

    /// Says whether the agent stopped in time.
    async fn cancel(&self, reply: &mut Reply, within: Duration) -> bool {
        let _ = self.agent.send_notification(CancelNotification::new(self.session.clone()));
        self.attempt.picks.cut_short();
        let stopped = timeout(within, reply).await.is_ok();
        self.attempt.narrate_stop(None);
        stopped
    }

    /// Prompts with all that the model has yet to hear, unless the agent is being stopped.
    async fn speak(&self) -> Option<Reply> {
        let Attempt { harness, picks, id, stop, .. } = self.attempt;
        let _unprompted = stop.run_until_cancelled(picks.hold_back()).await?;
        if picks.verdict.initialized() {
            return None;
        }
        let mut notices = Vec::new();
        picks.answers.send_modify(|answers| notices = std::mem::take(&mut answers.unheard));
        let aside = prompt::aside(&notices, picks.answers.borrow().awaited > 0);
        let messages = self.attempt.messages();
        let reply = self.prompt(self.attempt.narrated(aside, &messages));
        for notice in notices {
            harness.report(*id, News::Heard { order: *id, pick: notice.receipt.pick }).await;
        }
        self.attempt.steered(&messages, true).await;
        Some(reply)
    }

    /// Resolves when there is something to say and the agent may be stopped to hear it.
    async fn moment_to_speak(&self) -> Option<Hold> {
        self.attempt.news().await;
        tokio::select! {
            biased;
            () = self.attempt.message(|message| message.interrupt) => None,
            hold = self.pause_between_calls() => hold,
        }
    }

    /// Waits for the agent's next call to its model, which the custodian keeps waiting. Without
    /// that, the end of a tool call is the nearest sign, though the next may have begun.
    async fn pause_between_calls(&self) -> Option<Hold> {
        let ended = self.watch.borrow().ended;
        while let Some(hold) = self.attempt.hold_next_call().await {
            if timeout(LAG, self.until(Watch::is_between_calls)).await.is_ok() {
                return Some(hold);
            }
            // The call was made inside a tool call, as a subagent's is, and must go through.
            drop(hold);
            tokio::time::sleep(BETWEEN_HOLDS).await;
        }
        self.until(|watch| watch.ended > ended && watch.is_between_calls()).await;
        None
    }

    async fn until(&self, reached: impl FnMut(&Watch) -> bool) {
        let _ = self.watch.subscribe().wait_for(reached).await;
    }
}
