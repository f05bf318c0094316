//! The agent's end of its turn's pick channel.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sprag_client::{Call, Client, Error};
use sprag_protocol::{Object, api::Event, turn::Receipt};

pub(crate) const URL_VARIABLE: &str = "SPRAG_PICK_URL";
pub(crate) const SECRET_VARIABLE: &str = "SPRAG_PICK_SECRET";

/// A pick, before the harness numbers it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Choice {
    pub event: String,
    pub data: Object,
}

/// The way to the harness, for one turn.
pub struct Channel {
    client: Client,
    url: String,
    secret: String,
}

impl Channel {
    /// The channel of the turn that this process is part of.
    pub fn from_env() -> anyhow::Result<Self> {
        let read = |name| {
            std::env::var(name).ok().context(
                "only an agent can pick, inside its turn; to answer a gate, use `sprag answer`",
            )
        };
        Ok(Self {
            client: Client::loopback().patient(),
            url: read(URL_VARIABLE)?,
            secret: read(SECRET_VARIABLE)?,
        })
    }

    /// Every event that this agent can pick.
    pub async fn menu(&self) -> anyhow::Result<Vec<Event>> {
        self.client.send(&self.url, &self.secret, &Call::get("/menu")).await.map_err(explain)
    }

    /// Picks, and waits for the answer however long that takes.
    pub async fn pick(&self, event: String, data: Object) -> anyhow::Result<Receipt> {
        self.client
            .send(&self.url, &self.secret, &Call::post("/picks", &Choice { event, data }))
            .await
            .map_err(explain)
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Unreachable(_) => anyhow::anyhow!("the turn is over"),
        refused => refused.into(),
    }
}
