use chrono::TimeDelta;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_protocol::Time;

use crate::{App, Error, app::Access, error::decode, repo::Repo};

/// A token that is handed out lasts at least this long.
const MARGIN: TimeDelta = TimeDelta::minutes(10);

/// An installation token for one repository. Git takes it as the password of `x-access-token`.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Token {
    /// The token itself.
    #[serde(rename = "token")]
    pub secret: String,
    /// When it stops working.
    pub expires_at: Time,
}

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Token").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

/// What a token is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Metadata,
    Fetch,
    Push,
    Converse,
    Search,
    ReadPulls,
    WritePulls,
    Merge,
    Checks,
}

impl Scope {
    fn permissions(self) -> Value {
        match self {
            Self::Metadata => json!({ "metadata": "read" }),
            Self::Fetch => json!({ "contents": "read" }),
            Self::Push => json!({ "contents": "write" }),
            // A number does not tell an issue from a pull request, and each has its own permission.
            Self::Converse => json!({ "issues": "write", "pull_requests": "write" }),
            Self::Search => json!({ "issues": "read", "pull_requests": "read" }),
            Self::ReadPulls => json!({ "pull_requests": "read" }),
            Self::WritePulls => json!({ "contents": "read", "pull_requests": "write" }),
            Self::Merge => json!({ "contents": "write", "pull_requests": "read" }),
            Self::Checks => json!({ "checks": "read", "statuses": "read" }),
        }
    }
}

impl App {
    /// A token that can fetch from one repository, or push to it too, for at least ten minutes.
    pub async fn git_token(&self, repo: &str, write: bool) -> Result<Token, Error> {
        self.on(repo, if write { Scope::Push } else { Scope::Fetch })?.token().await
    }

    /// The id of the installation that has this repository, as GitHub says now.
    pub async fn installation(&self, repo: &str) -> Result<u64, Error> {
        let repo = Repo::parse(repo)?;
        let url = self.host.api(&format!("/repos/{repo}/installation"));
        let mut reply =
            self.as_app(Method::GET, &url, None).await.map_err(|error| match error {
                Error::Refused { status: 404, message } => Error::Refused {
                    status: 404,
                    message: format!("{message}: the App is not installed on {repo}"),
                },
                other => other,
            })?;
        let id = decode(reply.body["id"].take())?;
        let mut memory = self.memory.lock();
        memory.installations.insert(repo.owner.to_lowercase(), id);
        if let Some(slug) = reply.body["app_slug"].as_str() {
            memory.slug = Some(slug.into());
        }
        Ok(id)
    }
}

impl Access<'_> {
    pub async fn token(&self) -> Result<Token, Error> {
        let needed_until = self.app.now() + MARGIN;
        let known = {
            let mut memory = self.app.memory.lock();
            memory.tokens.retain(|_, token| token.expires_at > needed_until);
            if let Some(token) = memory.tokens.get(&self.key()) {
                return Ok(token.clone());
            }
            memory.installations.get(&self.repo.owner.to_lowercase()).copied()
        };
        if let Some(installation) = known {
            match self.mint(installation).await {
                // The App may have been installed afresh, under another id.
                Err(Error::Refused { .. }) => {}
                minted => return minted,
            }
        }
        self.mint(self.app.installation(&self.repo.to_string()).await?).await
    }

    pub fn forget_token(&self) {
        self.app.memory.lock().tokens.remove(&self.key());
    }

    async fn mint(&self, installation: u64) -> Result<Token, Error> {
        let url = self.app.host.api(&format!("/app/installations/{installation}/access_tokens"));
        let ask =
            json!({ "repositories": [self.repo.name], "permissions": self.scope.permissions() });
        let token: Token = decode(self.app.as_app(Method::POST, &url, Some(&ask)).await?.body)?;
        self.app.memory.lock().tokens.insert(self.key(), token.clone());
        Ok(token)
    }

    fn key(&self) -> (String, Scope) {
        (self.repo.to_string().to_lowercase(), self.scope)
    }
}
