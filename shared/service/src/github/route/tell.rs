//! Telling live runs of a delivery.

use std::sync::Arc;

use serde_json::json;
use sprag_github::{
    Verdict,
    command::Command,
    webhook::{Kind, Signal},
};
use sprag_protocol::{Object, github::Subject};
use sprag_run::{Heard, Input, Known};

use super::{Failure, Routing};
use crate::{Error, snapshot::Loaded};

impl Routing<'_> {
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

    pub(super) async fn tell(&mut self, runs: &[(Arc<Loaded>, Subject)]) -> Result<(), Failure> {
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
