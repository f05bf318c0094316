//! The crate through its public API, against the fake GitHub.

mod auth;
mod cases;
mod checks;
mod command;
mod comments;
mod fake;
mod hooks;
mod limits;
mod merge;
mod pulls;
mod text;
mod webhook;

use fake_github::{APP_ID, FakeGitHub, REPO, SLUG};
use serde_json::Value;
use sprag_github::{App, Error, webhook::Identity};

fn app_for(github: &FakeGitHub) -> App {
    App::new(APP_ID, &github.pem(), &github.api_url(), github.clock()).unwrap()
}

async fn start() -> (FakeGitHub, App) {
    let github = FakeGitHub::start().await;
    let app = app_for(&github);
    (github, app)
}

fn identity() -> Identity {
    Identity { app_id: APP_ID, slug: Some(SLUG.into()) }
}

/// Performs an action, written as a workflow writes it, until it has a result, as a caller does.
async fn perform(app: &App, number: Option<u64>, action: Value, marker: &str) -> Value {
    let action = serde_json::from_value(action).unwrap();
    for _ in 0..5 {
        match app.perform(REPO, number, &action, marker).await {
            Err(Error::Passing(_)) => {}
            result => return result.unwrap(),
        }
    }
    panic!("{action:?} never got a reply");
}

fn count(github: &FakeGitHub, ending: &str) -> usize {
    github.requests().iter().filter(|request| request.ends_with(ending)).count()
}
