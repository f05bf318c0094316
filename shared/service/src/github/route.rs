//! From a delivery to the runs that it concerns and the triggers that it sets off.

mod fire;
mod tell;

use std::sync::Arc;

use serde_json::Value;
use sprag_github::{
    command::Command,
    webhook::{self, Delivery, Kind, Signal},
};
use sprag_protocol::{
    Object, RunId, Time,
    github::{Action, Subject},
};

use super::{
    Failure,
    subjects::{of_branch, of_subject},
    voice,
};
use crate::{Service, snapshot::Loaded};

/// One delivery on its way.
struct Routing<'a> {
    service: &'a Service,
    id: &'a str,
    delivery: Delivery,
    repo: String,
    at: Time,
    /// Without hidden text.
    payload: Object,
    /// Whether its sender may act, once that has been asked.
    trusted: Option<bool>,
}

impl Service {
    pub(super) async fn route(&self, id: &str, event: &str, payload: Value) -> Result<(), Failure> {
        let delivery = Delivery::read(event, &payload, &self.app().await?.identity().await?);
        let (Some(repo), Value::Object(payload), false) =
            (delivery.repo.clone(), webhook::cleaned(payload), delivery.own)
        else {
            return Ok(());
        };
        let at = delivery.at.unwrap_or(self.now());
        Routing { service: self, id, delivery, repo, at, payload, trusted: None }.route().await
    }
}

impl Routing<'_> {
    fn signal(&self) -> Option<&Signal> {
        self.delivery.signal.as_ref()
    }

    fn sender(&self) -> &str {
        self.delivery.sender.as_ref().map_or("", |sender| &sender.login)
    }

    /// A review's verdict is what it means, whatever its text says.
    fn command(&self) -> Option<Command> {
        self.signal()
            .filter(|signal| matches!(signal.kind, Kind::Comment | Kind::Commented))?
            .command
            .clone()
    }

    async fn route(mut self) -> Result<(), Failure> {
        let command = self.command();
        let typed = if let Some(Command::Typed { word, .. }) = &command {
            Some(word.as_str())
        } else {
            None
        };
        let names: Vec<_> = [self.delivery.event.clone()]
            .into_iter()
            .chain(typed.map(|word| format!("/{word}")))
            .collect();
        let (listeners, commands) = self.service.listeners(&names).await?;
        if let Some(subject) = &self.delivery.subject
            && self
                .signal()
                .is_some_and(|signal| matches!(signal.kind, Kind::Closed | Kind::Merged))
        {
            self.service.note_closing(subject, self.at).await?;
        }
        let runs = self.runs().await?;
        let mut obeyed = false;
        for definition in listeners {
            obeyed |= self.fire(definition, typed).await?;
        }
        match &command {
            Some(_) if obeyed || !self.authorise(true).await? => Ok(()),
            Some(Command::Misspelt { typed, word }) => {
                self.reply("", voice::misspelt(typed, word)).await
            }
            Some(Command::Typed { word, .. }) if runs.is_empty() => {
                self.reply("", voice::nothing_here(word, &commands)).await
            }
            _ => self.tell(&runs).await,
        }
    }

    /// The live runs that it concerns, each with the subject by which it does.
    async fn runs(&self) -> Result<Vec<(Arc<Loaded>, Subject)>, Failure> {
        let mut subjects = Vec::from_iter(self.delivery.subject.clone());
        let mut ids = Vec::new();
        if let Some(branch) = &self.delivery.branch {
            ids.extend(
                self.service
                    .claimants(&of_branch(&self.repo, branch))
                    .await?
                    .into_iter()
                    .map(|id| (id, subjects.first().cloned())),
            );
        }
        if let Some(Signal { kind: Kind::ChecksChanged, commit: Some(commit), .. }) =
            self.signal().filter(|_| subjects.is_empty() && ids.is_empty())
        {
            let pulls =
                self.service
                    .with_app(&self.repo, |app| async move {
                        Ok(app.pulls_with(&self.repo, commit).await?)
                    })
                    .await?;
            subjects.extend(
                pulls.iter().map(|pull| Subject { repo: self.repo.clone(), number: pull.number }),
            );
        }
        for subject in subjects {
            ids.extend(
                self.service
                    .claimants(&of_subject(&subject))
                    .await?
                    .into_iter()
                    .map(|id| (id, Some(subject.clone()))),
            );
        }
        ids.sort_by_key(|(id, _): &(RunId, _)| *id);
        ids.dedup_by_key(|(id, _)| *id);
        let mut runs = Vec::new();
        for (id, on) in ids {
            let live = self.service.load(id).await?.filter(|loaded| !loaded.run.status().is_over());
            runs.extend(
                live.and_then(|loaded| on.or(loaded.run.subject().cloned()).map(|on| (loaded, on))),
            );
        }
        Ok(runs)
    }

    /// The one place that decides who may act. It fails closed: an error is never a yes.
    async fn authorise(&mut self, owed_a_reply: bool) -> Result<bool, Failure> {
        let (service, repo, login) = (self.service, &self.repo, self.sender());
        let is_bot = self.delivery.sender.as_ref().is_none_or(|sender| sender.bot);
        let trusted = match self.trusted {
            Some(trusted) => trusted,
            None if is_bot => service.github_settings().is_some_and(|github| {
                github.bots.iter().any(|bot| bot.eq_ignore_ascii_case(login))
            }),
            None => {
                service
                    .with_app(repo, |app| async move { Ok(app.may_write(repo, login).await?) })
                    .await?
            }
        };
        if !trusted {
            tracing::info!(delivery = self.id, sender = login, "its sender may not act");
            // Answering a bot could start a conversation with no end.
            if owed_a_reply && !is_bot {
                self.comment(&format!("refused:{login}"), voice::not_allowed(login)).await?;
            }
        }
        Ok(*self.trusted.insert(trusted))
    }

    async fn reply(&self, about: &str, text: String) -> Result<(), Failure> {
        self.comment(&format!("{}:{about}", self.id), text).await
    }

    /// Says something on the subject, once for each `marker`.
    async fn comment(&self, marker: &str, text: String) -> Result<(), Failure> {
        let Some(Subject { repo, number }) = &self.delivery.subject else { return Ok(()) };
        self.service
            .with_app(repo, |app| async move {
                Ok(app
                    .perform(repo, Some(*number), &Action::Comment(text), marker)
                    .await
                    .map(drop)?)
            })
            .await
    }
}
