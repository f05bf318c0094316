//! What runs do as the App.

use serde_json::json;
use sprag_protocol::{
    InvocationId, RunId, SandboxId,
    github::{Action, Lent, Need, Request, Subject, WhyNot},
    sandbox::Work,
};
use sprag_run::{Announced, Performed, Task};

use super::{
    Failure,
    subjects::{of_branch, of_subject},
    voice,
};
use crate::{Error, Service, Snapshot, perform::Attempted};

/// With the outbox's back-off, about an hour.
const MOST_ATTEMPTS: u32 = 240;

fn settle(task: &Task, result: Result<Attempted, Failure>) -> Result<Attempted, Error> {
    Ok(result.unwrap_or_else(|failure| {
        match failure {
            Failure::Github(sprag_github::Error::RateLimited { until }) => {
                Performed::Deferred(until)
            }
            _ if failure.is_passing() && task.attempt < MOST_ATTEMPTS => {
                Performed::Later(failure.to_string())
            }
            _ => Performed::Refused(failure.to_string()),
        }
        .into()
    }))
}

impl Snapshot {
    pub(crate) async fn act_on_github(
        &self,
        request: Request,
        invocation: InvocationId,
        task: &Task,
    ) -> Result<Attempted, Error> {
        let (service, id, workflow) =
            (&self.service, self.loaded.item.id, &self.loaded.definition.root().name);
        let Request { repo: Some(repo), number, action } = &request else {
            return Ok(Performed::Refused(
                "this run has no subject, so `github` needs a `repo`".into(),
            )
            .into());
        };
        let act = |app: sprag_github::App| async move {
            if let Action::PullRequest { head: Some(branch), .. } = action {
                service.follow(of_branch(repo, branch), workflow, id).await?;
            }
            let output = app.perform(repo, *number, action, &format!("{id}:{invocation}")).await?;
            if let (Action::PullRequest { .. }, Some(number)) = (action, output["number"].as_u64())
            {
                service
                    .follow(of_subject(&Subject { repo: repo.clone(), number }), workflow, id)
                    .await?;
            }
            Ok(Attempted::Gave(output))
        };
        settle(task, service.with_app(repo, act).await)
    }

    pub(crate) async fn post_status(&mut self, task: &Task) -> Result<Attempted, Error> {
        let (view, run) = (self.view().await?, &self.loaded.run);
        let Some(subject) = run.subject() else { return Ok(Performed::Done.into()) };
        let body = voice::status(&view, run.pull_request(), &run.mappings(&self.loaded.definition));
        let post = |app: sprag_github::App| async move {
            let posted = app
                .low_priority()
                .upsert_comment(subject, &view.id.to_string(), &body, run.status_comment())
                .await?;
            let visits = view.gates.iter().map(|gate| gate.visit).collect();
            Ok(Attempted::Gave(json!(Announced {
                comment: posted.id,
                at: posted.at,
                visits,
                outline: run.outline()
            })))
        };
        settle(task, self.service.with_app(&subject.repo, post).await)
    }

    pub(crate) async fn say(
        &self,
        on: &Subject,
        to: &str,
        why: &WhyNot,
        task: &Task,
    ) -> Result<Attempted, Error> {
        let (text, marker) = (
            Action::Comment(voice::why_not(to, why)),
            format!("{}:reply:{}", self.loaded.item.id, task.id),
        );
        let say = |app: sprag_github::App| async move {
            app.perform(&on.repo, Some(on.number), &text, &marker).await?;
            Ok(Performed::Done.into())
        };
        settle(task, self.service.with_app(&on.repo, say).await)
    }
}

impl Service {
    /// Mints a token for one of a sandbox's repositories: one that can write is given only while a push
    /// is ordered.
    pub async fn lend_token(
        &self,
        id: RunId,
        sandbox: SandboxId,
        Need { url, write }: Need,
    ) -> Result<Lent, Error> {
        let orders = self
            .look(id)
            .await?
            .read(|run, definition, known| run.orders(definition, &known.values, sandbox))
            .await?;
        let position = orders.workspace.repos.values().position(|repo| repo.url == url);
        let pushing = orders.orders.iter().any(|order| matches!(order.work, Work::Push(_)));
        if position.is_none() || (write && !(pushing && position == Some(0))) {
            return Err(Error::forbidden("this sandbox has no order that needs that"));
        }
        let mint = async {
            let Some(repo) = &self.app().await?.repo_of(&url) else { return Ok(None) };
            self.with_app(
                repo,
                |app| async move { Ok(Some(app.git_token(repo, write).await?.secret)) },
            )
            .await
        };
        match mint.await {
            Err(failure) if failure.is_passing() => Err(Error::unavailable(failure.to_string())),
            minted => Ok(Lent { token: minted.ok().flatten() }),
        }
    }
}
