//! Calls to the functions, repeated for as long as there is hope.

use std::time::Duration;

use serde::de::DeserializeOwned;
use sprag_client::{Call, Client, Error, local};
use sprag_protocol::sandbox::{Launch, Site};
use tokio::time::Instant;

/// A sandbox that cannot reach the API for this long ends. Its run goes on in another.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Api {
    client: Client,
    site: Site,
    token: String,
    /// What every path starts with.
    pub run: String,
}

impl Api {
    pub fn new(launch: &Launch, token: String) -> Result<Self, Error> {
        let client = match &launch.site {
            Site::Pod { api, .. } if api.starts_with("https:") => Client::remote()?,
            _ => Client::loopback(),
        };
        Ok(Self {
            client,
            site: launch.site.clone(),
            token,
            run: format!("/v1/runs/{}", launch.run),
        })
    }

    /// A local server is looked up anew each time, since a restarted one may have another port.
    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let (url, hope) = match &self.site {
                Site::Local { data, .. } => {
                    (local::find(data).map(|server| server.url), local::exists(data))
                }
                Site::Pod { api, .. } => (Some(api.clone()), true),
            };
            let result = match url {
                Some(url) => self.client.send(&url, &self.token, call).await,
                None => Err(Error::Unreachable("no sprag serves the data folder".into())),
            };
            match result {
                Err(error) if error.is_passing() && hope && Instant::now() < deadline => {
                    if pause == FIRST_PAUSE {
                        tracing::info!(%error, "the API cannot be reached; trying again");
                    }
                }
                result => return result,
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
