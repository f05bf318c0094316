//! Tickets. A browser can put no header on a WebSocket, and a token must never be in a URL.

use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use chrono::TimeDelta;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use sprag_protocol::{RunId, SandboxId, Time, WorkspaceId, transcript::live::Ticket};
use uuid::Uuid;

use super::{Feed, Listener};
use crate::{Error, Service};

const TICKET_LIFE: TimeDelta = TimeDelta::seconds(60);
/// A revoked token's connections end within this.
pub(super) const CONNECTION_LIFE: TimeDelta = TimeDelta::minutes(10);

type Claims = (RunId, Option<SandboxId>, Time);

impl Service {
    /// Where the feed is under `sprag dev`.
    pub const LIVE_PATH: &str = "/v1/live";

    /// A ticket to a run's feed, for a watcher or for one of its sandboxes. The caller has checked
    /// that its holder may read the run.
    pub fn ticket(&self, run: RunId, sandbox: Option<SandboxId>) -> Result<Ticket, Error> {
        let url = match &self.parts.feed {
            Feed::Gateway { url, .. } => url.clone(),
            Feed::Local if self.parts.warm => Self::LIVE_PATH.to_owned(),
            // A socket here would hear nothing of the steps that other processes take.
            Feed::Local => {
                return Err(Error::new(
                    StatusCode::NOT_IMPLEMENTED,
                    "this deployment has no live feed; poll the run and its transcript",
                ));
            }
        };
        let claims: Claims = (run, sandbox, self.now() + TICKET_LIFE);
        let json = serde_json::to_vec(&claims).expect("claims encode");
        let signature = self.ticket_signer().chain_update(&json).finalize().into_bytes();
        let ticket = format!("{}.{}", BASE64.encode(json), BASE64.encode(signature));
        Ok(Ticket { url, ticket, expires_at: claims.2 })
    }

    pub(super) fn redeem(&self, id: String, ticket: &str) -> Result<Listener, Error> {
        let claims = ticket.split_once('.').and_then(|(json, signature)| {
            let (json, signature) = (BASE64.decode(json).ok()?, BASE64.decode(signature).ok()?);
            self.ticket_signer().chain_update(&json).verify_slice(&signature).ok()?;
            serde_json::from_slice::<Claims>(&json).ok()
        });
        match claims {
            Some((run, sandbox, expiry)) if self.now() < expiry => {
                Ok(Listener { id, run, sandbox, until: self.now() + CONNECTION_LIFE })
            }
            _ => Err(Error::new(
                StatusCode::UNAUTHORIZED,
                "the ticket is wrong or has expired; GET /v1/runs/RUN/live gives another",
            )),
        }
    }

    /// Keyed by the token of a sandbox that cannot exist, which only the functions can derive.
    fn ticket_signer(&self) -> Hmac<Sha256> {
        let nobody = SandboxId { workspace: WorkspaceId(0), generation: 0 };
        let key = self.parts.tokens.for_sandbox(RunId(Uuid::nil()), nobody);
        Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes any key")
    }
}
