//! From a delivery to the runs that it concerns and the triggers that it sets off.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};
use sprag_chart::{Definition, Origin};
use sprag_github::{
    Verdict,
    command::Command,
    webhook::{self, Delivery, Kind, Signal},
};
use sprag_protocol::{
    Object, RunId, Time,
    github::{Action, Subject},
};
use sprag_run::{Heard, Input, Known, Terms};

use super::{
    Failure,
    subjects::{of_branch, of_subject},
    voice,
};
use crate::{Error, Service, snapshot::Loaded, start::NewRun};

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
        let mut fired = false;
        for definition in listeners {
            fired |= self.fire(definition, typed).await?;
        }
        match &command {
            Some(_) if fired || !self.authorise(true).await? => Ok(()),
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

    /// Starts a run by the first of a workflow's triggers that matches, and says whether one did.
    async fn fire(
        &mut self,
        definition: Arc<Definition>,
        word: Option<&str>,
    ) -> Result<bool, Failure> {
        let (service, chart, mut payload) = (self.service, definition.root(), self.payload.clone());
        if let Some(Command::Typed { text, .. }) = self.command() {
            payload.insert("text".into(), text.into());
        }
        // A comment does not say what commit its pull request is at, and a fork's branch can move.
        if let Some(Subject { repo, number }) =
            self.delivery.subject.as_ref().filter(|_| self.delivery.on_pull && word.is_some())
        {
            let pull = service
                .with_app(repo, |app| async move { Ok(app.pull(repo, *number).await?) })
                .await?;
            payload.insert("pull".into(), json!({ "sha": pull.sha, "branch": pull.branch, "fork": pull.fork, "base": pull.base }));
        }
        let Delivery { event, action, .. } = &self.delivery;
        let concerned = chart.triggers.iter().filter(|one| {
            one.hears(event, action.as_deref()) || word.is_some_and(|word| one.obeys(word))
        });
        let Some(start) =
            concerned.into_iter().find_map(|trigger| chart.fire(trigger, &payload).transpose())
        else {
            return Ok(false);
        };
        if !self.authorise(true).await? {
            return Ok(true);
        }
        let started = async {
            let start = start.map_err(Error::invalid)?;
            if let Some(subject) = &start.subject
                && service.was_closed_after(subject, self.at).await?
            {
                return Err(Error::invalid(format!("{subject} has been closed since")));
            }
            let new = NewRun::new(
                definition.clone(),
                Some(format!("\0{}", self.id).as_bytes()),
                start.input,
                format!("github:{}", self.sender()),
            );
            let origin = Origin { subject: start.subject, ..new.origin.clone() };
            service
                .launch(NewRun {
                    origin,
                    terms: Terms { delivery: Some(self.id.to_owned()), ..Terms::default() },
                    ..new
                })
                .await
        };
        match started.await {
            Ok(_) => {}
            Err(error) if error.is_passing() => return Err(error.into()),
            Err(error) => {
                tracing::warn!(delivery = self.id, workflow = chart.name, %error, "no run was started");
                // Several events of one act are told of the run that is there once between them.
                let marker = if error.status() == StatusCode::CONFLICT && word.is_none() {
                    error.to_string()
                } else {
                    format!("{}:{}", self.id, chart.name)
                };
                self.comment(&marker, voice::not_started(&chart.name, &error.to_string())).await?;
            }
        }
        Ok(true)
    }

    /// What it means to a gate, if it has a meaning of sprag's own and its sender may say it.
    async fn meaning(&mut self) -> Result<Option<(String, String, Object)>, Failure> {
        let Some(Signal { kind, mut author, mut text, commit, url, review, .. }) =
            self.signal().cloned()
        else {
            let dismissed = self.delivery.is("pull_request_review.dismissed");
            let author = self
                .payload
                .get("review")
                .and_then(|review| review["user"]["login"].as_str())
                .filter(|_| dismissed);
            return Ok(author
                .map(|author| ("review.dismissed".to_owned(), author.to_owned(), Object::new())));
        };
        // The rest are facts, whoever brought them about.
        let spoken = matches!(
            kind,
            Kind::Approved | Kind::ChangesRequested | Kind::Commented | Kind::Comment
        );
        if spoken
            && !self.authorise(matches!(kind, Kind::Approved | Kind::ChangesRequested)).await?
        {
            return Ok(None);
        }
        let (service, repo, mut name) =
            (self.service, &self.repo, kind.name().unwrap_or("checks.pending"));
        if let Some(Command::Typed { text: rest, .. }) = self.command() {
            text = rest;
        } else if let Some((review, subject)) = review.zip(self.delivery.subject.as_ref()) {
            text = service
                .with_app(repo, |app| async move {
                    Ok(app.review_text(repo, subject.number, review).await?)
                })
                .await?;
        } else if let (Kind::ChecksChanged, Some(commit)) = (kind, &commit) {
            let checks = service
                .with_app(repo, |app| async move { Ok(app.checks(repo, commit).await?) })
                .await?;
            (text, author) = (checks.report, "checks".to_owned());
            name = match checks.outcome {
                Verdict::Passed => "checks.passed",
                Verdict::Failed => "checks.failed",
                Verdict::None | Verdict::Pending => name,
            };
        }
        let fields = [
            ("text", json!(text)),
            ("author", json!(author)),
            ("commit", json!(commit)),
            ("url", json!(url)),
        ];
        Ok(Some((
            name.to_owned(),
            author,
            fields.map(|(key, value)| (key.to_owned(), value)).into_iter().collect(),
        )))
    }

    async fn tell(&mut self, runs: &[(Arc<Loaded>, Subject)]) -> Result<(), Failure> {
        let meaning = if runs.is_empty() { None } else { self.meaning().await? };
        let command =
            if let Some(Command::Typed { word, .. }) = self.command() { Some(word) } else { None };
        for (loaded, on) in runs {
            let open = loaded.run.mappings(&loaded.definition).concat();
            // The run keeps what a gate that has yet to open will take.
            let later = loaded.definition.github_signals().filter(|_| meaning.is_none());
            let raw = (open.into_iter().map(|(name, _)| name))
                .chain(later)
                .find(|name| command.is_none() && self.delivery.is(name));
            let (signal, author, fields) = match (raw, &meaning) {
                (Some(raw), _) if self.authorise(false).await? => {
                    (raw.to_owned(), self.sender().to_owned(), self.payload.clone())
                }
                (_, Some(meaning)) => meaning.clone(),
                _ => continue,
            };
            let mut known = Known::default();
            let commit = self.signal().and_then(|signal| signal.commit.clone());
            let fields = known.values.keep(fields.into()).map_err(Error::from)?;
            let heard = Heard {
                delivery: self.id.to_owned(),
                on: on.clone(),
                author,
                at: self.at,
                signal,
                command: command.clone(),
                commit,
                fields,
            };
            self.service.apply(loaded.item.id, Input::Github(heard), known).await?;
        }
        if let Some(comment) =
            self.signal().and_then(|signal| signal.comment).filter(|_| command.is_some())
        {
            let repo = &self.repo;
            let _ =
                self.service
                    .with_app(repo, |app| async move {
                        Ok(app.low_priority().react(repo, comment).await?)
                    })
                    .await;
        }
        Ok(())
    }
}
