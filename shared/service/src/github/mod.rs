//! GitHub: deliveries come in through the [`inbox`], and are [`route`]d to triggers and runs; runs
//! [`act`] as the App, and speak in its [`voice`].

mod act;
mod inbox;
mod redeliveries;
mod route;
mod subjects;
mod voice;

use std::sync::Arc;

use chrono::TimeDelta;
use sprag_github::{App, BackOff};
use sprag_protocol::settings::GitHub;

pub(crate) use self::{inbox::INBOX, redeliveries::REDELIVERIES, subjects::SUBJECT};
use crate::{Error, Service, records::Held};

const API_URL: &str = "https://api.github.com";
const BACK_OFFS: &str = "github-back-offs";

/// Why something that involves GitHub was not done.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Github(#[from] sprag_github::Error),
    #[error(transparent)]
    Own(#[from] Error),
}

impl Failure {
    fn is_passing(&self) -> bool {
        match self {
            Self::Github(error) => error.is_passing(),
            Self::Own(error) => error.is_passing(),
        }
    }
}

impl Service {
    /// From the deployment file, or else from the environment.
    fn github_settings(&self) -> Option<GitHub> {
        let read = |name| std::env::var(name).ok();
        self.parts.settings.github.clone().or_else(|| {
            let bots = read("SPRAG_GITHUB_BOTS").unwrap_or_default();
            Some(GitHub {
                app_id: read("SPRAG_GITHUB_APP_ID")?.trim().parse().ok()?,
                api_url: read("SPRAG_GITHUB_API_URL"),
                bots: bots
                    .split([',', ' '])
                    .filter(|bot| !bot.is_empty())
                    .map(str::to_owned)
                    .collect(),
            })
        })
    }

    async fn app(&self) -> Result<Arc<App>, Failure> {
        let absent =
            || Error::invalid("this deployment has no GitHub App; run: sprag github setup");
        let GitHub { app_id, api_url, .. } = self.github_settings().ok_or_else(absent)?;
        let key = self.secret("SPRAG_GITHUB_KEY").await?.ok_or_else(absent)?;
        let name = sprag_chart::digest(key.as_bytes());
        if let Some(app) = self.cache.app.get(&name) {
            return Ok(app);
        }
        let parts = self.parts.clone();
        let app = Arc::new(App::through(
            self.parts.web.clone(),
            app_id,
            &key,
            api_url.as_deref().unwrap_or(API_URL),
            Arc::new(move || (parts.clock)()),
        )?);
        self.cache.app.put(name, app.clone());
        Ok(app)
    }

    /// Calls GitHub about a repository, under the one back-off that every function shares for its
    /// installation.
    async fn with_app<T, F>(&self, repo: &str, calls: impl FnOnce(App) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (app, owner) =
            (self.app().await?, repo.split('/').next().unwrap_or_default().to_lowercase());
        let owner = format!("@{owner:.100}");
        if let Some(stored) = self.fetch::<BackOff>(BACK_OFFS, &owner).await? {
            app.restore_back_off(repo, stored.value);
        }
        let before = app.back_off(repo);
        let result = calls(App::clone(&app)).await;
        let after = app.back_off(repo);
        if let Some(until) = after.until.max(after.low_until).filter(|_| after != before) {
            self.put(Held::new(BACK_OFFS, owner, after).due(until + TimeDelta::seconds(1))).await?;
        }
        result
    }
}
