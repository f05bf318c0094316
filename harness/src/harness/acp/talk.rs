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
    profiles, prompt,
    turn::{Attempt, Ending, Hold, LAST_MOMENT},
};

/// How long an agent has to save its conversation when it is being stopped.
const CANCEL_WITHIN: Duration = Duration::from_secs(5);
/// One that takes longer to make way for a message is started again.
const MAKE_WAY_WITHIN: Duration = Duration::from_secs(30);
/// How far an agent's news of a tool call's end may lag behind its next call to the model.
const LAG: Duration = Duration::from_secs(2);
/// Codex reports a tool call's end before it has kept the result, which a cancel would then lose.
const KEEPING: Duration = Duration::from_millis(200);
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
        self.watch.send_modify(|watch| watch.begin_prompt(&text));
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
                    if !self.end_prompt(&mut reply, hold.as_ref()).await {
                        return Some((Quit::Stopped, "it did not make way for a message".into()));
                    }
                    hold
                }
            };
            reply = self.speak().await?;
            drop(hold);
        }
        // An answer that comes from here on stays owed, since the model may never see it.
        self.watch.send_modify(|watch| watch.cancelled = true);
        if attempt.picks.owes_a_moment() {
            let _ = timeout(LAST_MOMENT, self.until(Watch::is_between_calls)).await;
            tokio::time::sleep(KEEPING).await;
        }
        if !self.is_forgetful() {
            self.cancel();
            let _ = timeout(CANCEL_WITHIN, reply).await;
        }
        attempt.narrate_stop(None);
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

    fn is_forgetful(&self) -> bool {
        profiles::forgets_when_cancelled(&self.attempt.turn.brief.runner)
    }

    fn cancel(&self) {
        self.watch.send_modify(|watch| watch.cancelled = true);
        let _ = self.agent.send_notification(CancelNotification::new(self.session.clone()));
    }

    /// Makes way for another prompt. Says whether the agent did so in time.
    async fn end_prompt(&self, reply: &mut Reply, hold: Option<&Hold>) -> bool {
        match hold.filter(|_| self.is_forgetful()) {
            Some(hold) => hold.wind_up().await,
            None => self.cancel(),
        }
        let ended = timeout(MAKE_WAY_WITHIN, reply).await.is_ok();
        self.attempt.picks.cut_short();
        self.attempt.narrate_stop(None);
        ended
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
        let hold = self.attempt.hold().await;
        tokio::select! {
            biased;
            () = self.interruption() => None,
            hold = self.pause_between_calls(hold) => hold,
        }
    }

    /// Resolves when a message interrupts, and the agent can be cancelled without loss.
    async fn interruption(&self) {
        self.attempt.message(|message| message.interrupt).await;
        if self.is_forgetful() {
            self.attempt.picks.cut_short();
            loop {
                self.until(|watch| !watch.is_between_calls()).await;
                if timeout(LAG, self.until(Watch::is_between_calls)).await.is_err() {
                    return;
                }
            }
        }
    }

    /// Waits for the agent's next call to its model, which the custodian keeps waiting. Without
    /// that, the end of a tool call is the nearest sign, though the next may have begun.
    async fn pause_between_calls(&self, mut next: Option<Hold>) -> Option<Hold> {
        let ended = self.watch.borrow().ended;
        while let Some(mut hold) = next.take()
            && hold.catches().await
        {
            if self.watch.borrow().is_between_calls() {
                return Some(hold);
            } else if timeout(LAG, self.until(Watch::is_between_calls)).await.is_ok() {
                // That may have been a side request, with the one that bears the result to come.
                let _ = timeout(LAG, hold.catches()).await;
                return Some(hold);
            }
            // The call was made inside a tool call, as a subagent's is, and must go through.
            drop(hold);
            tokio::time::sleep(BETWEEN_HOLDS).await;
            next = self.attempt.hold().await;
        }
        self.until(|watch| watch.ended > ended && watch.is_between_calls()).await;
        None
    }

    async fn until(&self, reached: impl FnMut(&Watch) -> bool) {
        let _ = self.watch.subscribe().wait_for(reached).await;
    }
}
