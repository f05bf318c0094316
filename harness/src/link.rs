//! The harness's side of its line to the custodian.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sprag_client::{Call, Client, Error, Method};
use sprag_protocol::{
    InvocationId, RunId,
    sandbox::{Orders, Report, Site, layout},
    transcript::Event,
    turn::{Pick, Receipt},
};

/// What a harness is started with. It holds no credential but the key to the custodian.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub run: RunId,
    pub url: String,
    pub key: String,
    pub volume: PathBuf,
    pub site: Site,
}

impl Setup {
    /// From the custodian beside it in a pod, and else from standard input.
    pub async fn receive() -> anyhow::Result<Self> {
        Ok(match std::env::var(layout::CUSTODIAN) {
            Ok(url) => Client::loopback().send(&url, "", &Call::post("/hello", &())).await?,
            Err(_) => serde_json::from_reader(std::io::stdin())?,
        })
    }
}

/// Orders as the custodian passes them on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Relayed {
    pub orders: Orders,
    /// Where the checkouts fetch from: each repository is under this by its name.
    pub git_url: String,
}

/// More of the transcript.
#[derive(Serialize, Deserialize)]
pub(crate) struct Told {
    pub items: Vec<Event>,
    /// Whether the reply waits until all of it is stored.
    pub flush: bool,
}

/// The custodian retries for as long as there is hope, so any error here is final.
pub(crate) struct Link {
    client: Client,
    url: String,
    key: String,
}

impl Link {
    pub fn new(setup: &Setup) -> Self {
        Self {
            client: Client::loopback().patient(),
            url: setup.url.clone(),
            key: setup.key.clone(),
        }
    }

    /// In a pod, this is held open for as long as both live. Its end tells each of the other's.
    pub async fn lifeline(&self) {
        let _ = self.send::<()>(Call::get("/lifeline")).await;
    }

    pub async fn orders(&self, after: u64) -> Result<Relayed, Error> {
        self.send(Call::get(format!("/orders/{after}"))).await
    }

    pub async fn report(&self, report: &Report) -> Result<Relayed, Error> {
        self.send(Call::post("/reports", report)).await
    }

    pub async fn tell(&self, told: &Told) -> Result<(), Error> {
        self.send(Call::post("/transcript", told)).await
    }

    pub async fn pick(&self, turn: InvocationId, pick: &Pick) -> Result<Receipt, Error> {
        self.send(Call::post(format!("/turns/{turn}/picks"), pick)).await
    }

    /// Waits for an outstanding pick's answer.
    pub async fn answer(&self, turn: InvocationId, pick: u32) -> Result<Receipt, Error> {
        self.send(Call::get(format!("/turns/{turn}/picks/{pick}"))).await
    }

    /// Hands over a commit, as a pack of the objects that the custodian lacks.
    pub async fn import(&self, commit: &str, pack: reqwest::Body) -> Result<(), Error> {
        let call = Call::new(
            Method::PUT,
            format!("/commits/{commit}"),
            "application/x-git-packed-objects",
            Vec::new(),
        );
        self.client.stream(&self.url, &self.key, &call, pack).await
    }

    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        self.client.send(&self.url, &self.key, &call).await
    }
}
