//! Keeping a service's signing keys and admin token in step with the vault.

use std::{sync::Arc, time::Duration};

use sprag_service::Tokens;

use crate::{
    required,
    vault::{FRESH, Vault},
};

const SIGNING: &str = "SPRAG_SIGNING_KEY";
const ADMIN: &str = "SPRAG_TOKEN";
/// Named tokens are checked against the table.
const NAMED_PREFIX: &str = "sprag_";
/// A token that no known key opens may be of a newer one. Wrong tokens cost one read in this long.
const DOUBTED: Duration = Duration::from_secs(1);

/// The keys that a function's role lets it read.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// It starts sandboxes, and no person calls it.
    SigningKey,
    /// People call it too.
    AdminTokenToo,
    /// People's tokens come to it in cookies and forms, so every request has both keys ready.
    ForPages,
}

pub(crate) struct Keys {
    pub tokens: Tokens,
    vault: Option<Arc<Vault>>,
}

impl Keys {
    /// With no vault, the keys are in the environment and never change.
    pub fn new(vault: Option<Arc<Vault>>) -> Result<Self, String> {
        let tokens = match vault {
            Some(_) => Tokens::default(),
            None => Tokens::new(&required(ADMIN)?, &required(SIGNING)?),
        };
        Ok(Self { tokens, vault })
    }

    pub async fn refresh(&self, holds: Holds) -> Result<(), String> {
        match holds {
            Holds::SigningKey => self.load(SIGNING, FRESH).await,
            Holds::AdminTokenToo | Holds::ForPages => {
                tokio::try_join!(self.load(SIGNING, FRESH), self.load(ADMIN, FRESH)).map(drop)
            }
        }
    }

    /// Loads what it takes to check `token`, and to start a sandbox for its holder.
    pub async fn prepare_for(&self, token: &str, holds: Holds) -> Result<(), String> {
        let (holds, opened_by) = match token {
            _ if Tokens::is_signed(token) => (Holds::SigningKey, Some(SIGNING)),
            _ if token.starts_with(NAMED_PREFIX) || holds == Holds::SigningKey => {
                (Holds::SigningKey, None)
            }
            _ => (holds, Some(ADMIN)),
        };
        self.refresh(holds).await?;
        match opened_by {
            Some(key) if self.tokens.identify(token).is_none() => self.load(key, DOUBTED).await,
            _ => Ok(()),
        }
    }

    async fn load(&self, name: &str, fresh: Duration) -> Result<(), String> {
        let Some(vault) = &self.vault else { return Ok(()) };
        let value = vault.get(name, fresh).await?.filter(|value| !value.trim().is_empty());
        match name {
            ADMIN => self.tokens.set_admin(&value.unwrap_or_default()),
            _ => self.tokens.set_signing_keys(&value.ok_or(format!("the secret {name} is gone"))?),
        }
        Ok(())
    }
}
