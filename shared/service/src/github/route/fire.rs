//! Starting runs from a delivery.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::json;
use sprag_chart::Definition;
use sprag_github::{command::Command, webhook::Delivery};
use sprag_protocol::github::Subject;

use super::{Failure, Routing, voice};
use crate::{Error, start::NewRun};

impl Routing<'_> {
    /// Starts a run by the first of a workflow's triggers that matches. Says whether that took the
    /// command `word`, which is then for no run that was there.
    pub(super) async fn fire(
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
        let obeyed = word.is_some_and(|word| chart.triggers.iter().any(|one| one.obeys(word)));
        if !self.authorise(true).await? {
            return Ok(obeyed);
        }
        let started = async {
            let start = start.map_err(Error::invalid)?;
            if let Some(subject) = &start.subject
                && service.was_closed_after(subject, self.at).await?
            {
                return Err(Error::invalid(format!("{subject} has been closed since")));
            }
            let mut new = NewRun::triggered(
                definition.clone(),
                self.id,
                start,
                format!("github:{}", self.sender()),
            );
            new.terms.delivery = Some(self.id.to_owned());
            service.launch(new).await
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
        Ok(obeyed)
    }
}
