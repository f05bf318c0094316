//! Calls to the functions, repeated for as long as there is hope.

use std::{path::PathBuf, time::Duration};

use serde::de::DeserializeOwned;
use sprag_client::{Call, Client, Error, local};
use sprag_protocol::sandbox::Launch;
use tokio::time::Instant;

/// A sandbox that cannot reach the API for this long ends. Its run goes on in another.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Api {
    client: Client,
    data: PathBuf,
    token: String,
    /// What every path starts with.
    pub run: String,
}

impl Api {
    pub fn new(launch: &Launch) -> Self {
        Self {
            client: Client::loopback(),
            data: launch.data.clone(),
            token: launch.token.clone(),
            run: format!("/v1/runs/{}", launch.run),
        }
    }

    /// The server is looked up anew each time, since a restarted one may have another port.
    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let result = match local::find(&self.data) {
                Some(server) => self.client.send(&server.url, &self.token, call).await,
                None => Err(Error::Unreachable("no sprag serves the data folder".into())),
            };
            match result {
                Err(error)
                    if error.is_passing()
                        && Instant::now() < deadline
                        && local::exists(&self.data) => {}
                result => return result,
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
