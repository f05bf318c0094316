//! Calls to the functions, repeated for as long as there is hope.

use std::time::Duration;

use serde::de::DeserializeOwned;
use sprag_client::{Call, Client, Error, live::Socket, local};
use sprag_protocol::{
    sandbox::{Launch, Site},
    transcript::live::Ticket,
};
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
    fn url(&self) -> Result<String, Error> {
        match &self.site {
            Site::Local { data, .. } => local::find(data)
                .map(|server| server.url)
                .ok_or_else(|| Error::Unreachable("no sprag serves the data folder".into())),
            Site::Pod { api, .. } => Ok(api.clone()),
        }
    }

    /// Tries once to connect to the live feed. Also says whether that is the API's own process.
    pub async fn listen(&self, ping_every: Duration) -> Result<(Socket, bool), Error> {
        let (url, call) = (self.url()?, Call::get(format!("{}/live", self.run)));
        let ticket: Ticket = self.client.send(&url, &self.token, &call).await?;
        Ok((Socket::open(&url, &ticket, ping_every).await?, ticket.url.starts_with('/')))
    }

    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let hope = !matches!(&self.site, Site::Local { data, .. } if !local::exists(data));
            let result = async { self.client.send(&self.url()?, &self.token, call).await }.await;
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
