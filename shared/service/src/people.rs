//! Named tokens. Each use reads the table, so revoking one takes effect at once.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sprag_protocol::access::{Grant, Scope, Token};
use sprag_store::Span;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Caller, Error, Service, records::Held};

const PARTITION: &str = "tokens";
const PREFIX: &str = "sprag_";
const ADMIN: &str = "admin";

/// A caller who is not a sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Person {
    /// Their token's name.
    pub name: String,
    /// What they may do.
    pub grant: Grant,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    token: Token,
    /// A token is 244 random bits, so a plain hash is enough.
    hash: String,
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte))
}

impl Person {
    /// The holder of the deployment's own token.
    pub fn admin() -> Self {
        Self {
            name: ADMIN.to_owned(),
            grant: Grant { scopes: vec![Scope::Admin], ..Grant::default() },
        }
    }

    /// Requires a scope, on a workflow if one is named.
    pub fn may(&self, scope: Scope, workflow: Option<&str>) -> Result<(), Error> {
        match workflow {
            _ if !self.grant.has(scope) => Err(Error::forbidden(format!(
                "the token `{}` lacks the scope `{scope}`",
                self.name
            ))),
            Some(workflow) if !self.grant.reaches(workflow) => {
                Err(Error::forbidden(format!("the token `{}` is not for this workflow", self.name)))
            }
            _ => Ok(()),
        }
    }
}

impl Service {
    /// Who holds a token of any kind.
    pub async fn identify(&self, token: &str) -> Result<Option<Caller>, Error> {
        if let Some(caller) = self.parts.tokens.identify(token) {
            return Ok(Some(caller));
        }
        let name =
            token.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('_')).map(|(name, _)| name);
        let Some(name) = name.filter(|name| is_name(name)) else { return Ok(None) };
        let stored = self.fetch::<Stored>(PARTITION, name).await?.map(|held| held.value);
        let matching =
            stored.filter(|stored| stored.hash.as_bytes().ct_eq(hash(token).as_bytes()).into());
        Ok(matching.map(|Stored { token, .. }| {
            Caller::Person(Person { name: token.name, grant: token.grant })
        }))
    }

    /// Makes a token under a name that has none.
    pub async fn create_token(&self, name: String, grant: Grant) -> Result<Token, Error> {
        if !is_name(&name) || name == ADMIN {
            return Err(Error::invalid(
                "a token's name is 1 to 64 letters, digits or `-_.@`, and not `admin`",
            ));
        } else if grant.scopes.is_empty() {
            return Err(Error::invalid("a token needs at least one scope"));
        }
        let secret =
            format!("{PREFIX}{name}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let token = Token { name, grant, created_at: self.now(), secret: None };
        let mut held =
            Held::new(PARTITION, &token.name, Stored { token: token.clone(), hash: hash(&secret) });
        if !self.keep(&mut held).await? && self.identify(&secret).await?.is_none() {
            let taken = format!(
                "there is a token `{}` already; revoke it, or choose another name",
                token.name
            );
            return Err(Error::new(StatusCode::CONFLICT, taken));
        }
        Ok(Token { secret: Some(secret), ..token })
    }

    /// Every named token, without its secret.
    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        let all = self.fetch_all::<Stored>(Span::all(PARTITION), usize::MAX).await?;
        Ok(all.into_iter().map(|held| held.value.token).collect())
    }

    /// Ends a token.
    pub async fn revoke_token(&self, name: &str) -> Result<Token, Error> {
        let held = if is_name(name) { self.fetch::<Stored>(PARTITION, name).await? } else { None };
        let held = held.ok_or_else(|| {
            Error::not_found(format!(
                "there is no token `{name:.64}`; `sprag token list` names them"
            ))
        })?;
        self.erase(&held.record).await?;
        Ok(held.value.token)
    }
}
