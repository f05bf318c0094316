//! The secrets that functions use themselves. Each is read when it is needed.

use futures::future::BoxFuture;

use crate::{Error, Service};

type Fetch = dyn Fn(String) -> BoxFuture<'static, Result<Option<String>, String>> + Send + Sync;

/// Where secrets are read from. Each goes by the name of an environment variable:
/// `SPRAG_GITHUB_KEY`, `SPRAG_GITHUB_WEBHOOK_SECRET` (one per line) and `SPRAG_SECRET_*`.
pub enum Secrets {
    /// From that variable, or from the file that the same name with `_FILE` after it names.
    Environment,
    /// From a store of secrets.
    Remote(Box<Fetch>),
}

impl Secrets {
    /// A secret, if it is there and not blank.
    pub async fn read(&self, name: &str) -> Result<Option<String>, String> {
        let found = match self {
            Self::Remote(fetch) => fetch(name.to_owned()).await,
            Self::Environment => match std::env::var(format!("{name}_FILE")) {
                Ok(file) => {
                    std::fs::read_to_string(&file).map(Some).map_err(|why| format!("{file}: {why}"))
                }
                Err(_) => Ok(std::env::var(name).ok()),
            },
        };
        let found = found.map_err(|why| format!("{name} cannot be read: {why}"))?;
        Ok(found.map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty()))
    }
}

impl Service {
    /// A secret, if the deployment has it. The cause of a failure is for the log, not the caller.
    pub async fn secret(&self, name: &str) -> Result<Option<String>, Error> {
        self.parts.secrets.read(name).await.map_err(|error| {
            tracing::error!(error);
            Error::unavailable(format!("{name} cannot be read; the log says why"))
        })
    }
}
