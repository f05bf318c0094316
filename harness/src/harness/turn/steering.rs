//! What an attempt has yet to tell its agent: people's messages, and answers whose calls are gone.

use std::convert::Infallible;

use sprag_protocol::{
    sandbox::{News, Orders, Work},
    steer::Message,
};

use super::Attempt;
use crate::harness::prompt;

/// While this lives, the custodian keeps the agent's calls to its model waiting.
pub(in crate::harness) struct Hold {
    arrivals: reqwest::Response,
    wind_up: reqwest::RequestBuilder,
}

impl Hold {
    /// Resolves once a call is waiting. False if none ever will.
    pub async fn catches(&mut self) -> bool {
        matches!(self.arrivals.chunk().await, Ok(Some(_)))
    }

    /// Has the waiting call answered with a last word.
    pub async fn wind_up(&self) {
        if let Some(request) = self.wind_up.try_clone() {
            let _ = request.send().await;
        }
    }
}

impl Attempt<'_> {
    fn listed<'a>(&self, orders: &'a Orders) -> &'a [Message] {
        match orders.orders.iter().find(|order| order.id == self.id).map(|order| &order.work) {
            Some(Work::Turn(turn)) if turn.attempt == self.turn.attempt => &turn.messages,
            _ => &[],
        }
    }

    /// The messages that are waiting now.
    pub fn messages(&self) -> Vec<Message> {
        self.listed(&self.harness.orders.borrow()).to_vec()
    }

    /// Resolves when a message of the `wanted` kind is waiting.
    pub async fn message(&self, wanted: fn(&Message) -> bool) {
        let mut orders = self.harness.orders.subscribe();
        let _ = orders.wait_for(|orders| self.listed(orders).iter().any(wanted)).await;
    }

    /// Resolves when there is anything to tell.
    pub async fn news(&self) {
        let mut answers = self.picks.answers.subscribe();
        tokio::select! {
            () = self.message(|_| true) => {}
            _ = answers.wait_for(|answers| !answers.unheard.is_empty()) => {}
        }
    }

    /// For an agent that has fallen silent: whether it has more to hear, once any pick that it is
    /// waiting for has been answered. None if it must be stopped.
    pub async fn expects_news(&self) -> Option<bool> {
        self.picks.delivered();
        self.picks.cut_short();
        let mut answers = self.picks.answers.subscribe();
        let settled = async {
            let answers = answers.wait_for(|answers| answers.awaited == 0).await;
            answers.is_ok_and(|answers| !answers.unheard.is_empty())
        };
        tokio::select! {
            biased;
            () = self.interrupted() => None,
            () = self.news() => Some(true),
            unheard = settled => Some(unheard),
        }
    }

    /// One prompt of sprag's `text` and people's `messages`. The transcript has each by its author.
    pub fn narrated(&self, text: String, messages: &[Message]) -> String {
        if !text.is_empty() {
            self.narrator.prompt(&text, None);
        }
        messages.iter().for_each(|message| self.narrator.prompt(&message.text, Some(&message.by)));
        prompt::with_messages(text, messages)
    }

    /// Tells the run what became of `messages`, which takes them off the orders.
    pub async fn steered(&self, messages: &[Message], applied: bool) {
        for Message { key, .. } in messages {
            let news = News::Steered { order: self.id, key: key.clone(), applied };
            self.harness.report(self.id, news).await;
        }
    }

    /// A program has read its input by now, and nothing else leads to its model.
    pub async fn decline_messages(&self) -> Infallible {
        while !self.harness.ending.is_cancelled() {
            self.message(|_| true).await;
            self.steered(&self.messages(), false).await;
        }
        std::future::pending().await
    }

    /// None where the agent's calls to its model are not known to pass the custodian.
    pub async fn hold(&self) -> Option<Hold> {
        let stand_in =
            self.turn.stand_in.as_ref().filter(|_| self.turn.brief.runner.needs_model())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().ok()?;
        let post =
            |path| client.post(format!("{}/sprag/{path}", stand_in.url)).bearer_auth(&stand_in.key);
        let arrivals = post("hold").send().await.ok()?.error_for_status().ok()?;
        Some(Hold { arrivals, wind_up: post("wind-up") })
    }
}
