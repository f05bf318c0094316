//! A GitHub for tests: one App, private repositories that are real git repositories, and the part
//! of the REST API that sprag uses, at `/api/v3`.
//!
//! A test starts a [`FakeGitHub`], acts as people through a [`Repo`], and sends the deliveries that
//! this queues with [`FakeGitHub::deliver`]. Dropping the fake fails the test if the App said
//! anything that the test did not read, or made a call that the fake does not know. When
//! `SPRAG_GITHUB_OPENAPI` names GitHub's OpenAPI description, so does any request or reply that
//! departs from it.

mod api;
mod auth;
mod conversation;
mod deliveries;
mod events;
mod faults;
mod git;
mod openapi;
mod people;
mod server;
mod shapes;
mod smart_http;
mod world;

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
};

pub use auth::pem;
use chrono::{DateTime, TimeDelta, Utc};
pub use deliveries::Delivery;
pub use faults::{Limit, Lose};
use parking_lot::Mutex;
pub use people::{Check, Repo};
use tempfile::TempDir;
use wiremock::MockServer;
pub use world::{Issue, Pull};
use world::{RepoState, World};

/// The App's id.
pub const APP_ID: u64 = 4242;
/// The App's slug.
pub const SLUG: &str = "sprag-test";
/// The login of the App's bot.
pub const BOT: &str = "sprag-test[bot]";
/// What signs deliveries.
pub const WEBHOOK_SECRET: &str = "the fake GitHub's webhook secret";
/// The repository that is there from the start, with a `README.md` on `main`.
pub const REPO: &str = "acme/widgets";
/// May write to every repository. Anyone else may only read, until given more.
pub const MAINTAINER: &str = "alice";

/// Tells the time.
pub type Clock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

/// A running fake. It is also a [`Repo`]: the one named [`REPO`].
pub struct FakeGitHub {
    first: Repo,
    _server: MockServer,
    folder: TempDir,
}

impl std::ops::Deref for FakeGitHub {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.first
    }
}

impl FakeGitHub {
    /// Starts on loopback.
    pub async fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound address"));
        let folder = tempfile::tempdir().expect("a temporary folder");
        std::fs::write(folder.path().join("app.pem"), auth::pem()).expect("the key is written");
        let world = Arc::new(Mutex::new(World::new(url, folder.path().into())));
        let server = server::serve(listener, &world).await;
        Self { first: Repo::create(&world, REPO), _server: server, folder }
    }

    /// Adds a repository, as `owner/name`, with the App installed.
    pub fn add_repo(&self, name: &str) -> Repo {
        Repo::create(&self.world, name)
    }

    /// The API's base URL.
    pub fn api_url(&self) -> String {
        self.world.lock().hub.api()
    }

    /// The App's private key, as PKCS#1, which is how GitHub issues it.
    pub fn pem(&self) -> String {
        auth::pem()
    }

    /// The same key as PKCS#8.
    pub fn pkcs8_pem(&self) -> String {
        auth::pkcs8_pem()
    }

    /// The variables that point sprag here.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("SPRAG_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET.into()),
            ("SPRAG_GITHUB_APP_ID", APP_ID.to_string()),
            ("SPRAG_GITHUB_KEY_FILE", self.folder.path().join("app.pem").display().to_string()),
            ("SPRAG_GITHUB_API_URL", self.api_url()),
        ]
    }

    /// The fake's clock, for an App that is to keep the same time.
    pub fn clock(&self) -> Clock {
        let world = self.world.clone();
        Arc::new(move || world.lock().hub.now())
    }

    /// Follows another clock than the machine's. It must not be one that [`Self::clock`] gave.
    pub fn set_clock(&self, clock: Clock) {
        self.world.lock().hub.clock = clock;
    }

    /// Moves the fake's clock on.
    pub fn advance(&self, seconds: i64) {
        self.world.lock().hub.ahead += TimeDelta::seconds(seconds);
    }

    /// A code such as the manifest flow ends with. It converts once.
    pub fn manifest_code(&self) -> String {
        let hub = &mut self.world.lock().hub;
        let code = format!("code{}", hub.id());
        hub.codes.push(code.clone());
        code
    }

    /// Every API request so far, as `METHOD /path`.
    pub fn requests(&self) -> Vec<String> {
        self.world.lock().hub.requests.clone()
    }
}

impl Drop for FakeGitHub {
    fn drop(&mut self) {
        let world = self.world.lock();
        let unread = world.repos.iter().flat_map(RepoState::unread);
        let faults: Vec<_> = world.hub.violations.iter().cloned().chain(unread).collect();
        assert!(faults.is_empty() || std::thread::panicking(), "{}", faults.join("\n"));
    }
}
