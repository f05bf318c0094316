//! Secrets Manager, read on first use and remembered for a while.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde_json::json;
use sprag_service::Secrets;

use crate::account::Account;

/// How long a changed secret may go unnoticed.
pub(crate) const FRESH: Duration = Duration::from_secs(300);
/// A secret that is missing is probably about to be added.
const MISSING: Duration = Duration::from_secs(10);
/// Until this age a copy stands in when Secrets Manager fails.
const USABLE: Duration = Duration::from_secs(3600);

pub(crate) struct Vault {
    account: Arc<Account>,
    prefix: String,
    /// By the wall clock, which goes on while Lambda is frozen.
    read: Mutex<HashMap<String, (SystemTime, Option<String>)>>,
}

impl Vault {
    pub fn new(account: Arc<Account>, prefix: String) -> Arc<Self> {
        Arc::new(Self { account, prefix, read: Mutex::default() })
    }

    pub fn secrets(self: Arc<Self>) -> Secrets {
        Secrets::Remote(Box::new(move |name| {
            let vault = self.clone();
            Box::pin(async move { vault.get(&name, FRESH).await })
        }))
    }

    /// A secret as it was at most `fresh` ago.
    pub async fn get(&self, name: &str, fresh: Duration) -> Result<Option<String>, String> {
        let copy = self.read.lock().get(name).cloned();
        let (age, copy) = copy.map_or((Duration::MAX, None), |(at, copy)| {
            (at.elapsed().unwrap_or(Duration::MAX), copy)
        });
        if age < if copy.is_some() { fresh } else { fresh.min(MISSING) } {
            return Ok(copy);
        }
        let request = json!({ "SecretId": format!("{}{name}", self.prefix) });
        let service = ("secretsmanager", "1.1");
        let value = match self.account.call(service, "secretsmanager.GetSecretValue", request).await
        {
            Ok(reply) => reply["SecretString"].as_str().map(str::to_owned),
            Err(error) if error.contains("ResourceNotFoundException") => None,
            Err(error) if error.contains("marked for deletion") => None,
            Err(error) if copy.is_some() && age < USABLE => {
                tracing::warn!(secret = name, error, "an older copy of a secret is used");
                return Ok(copy);
            }
            Err(error) => return Err(error),
        };
        self.read.lock().insert(name.to_owned(), (SystemTime::now(), value.clone()));
        Ok(value)
    }
}
