//! As much of GitHub as `issue-to-pr` calls, in memory, and a site for `http` to post to.

use std::collections::{BTreeMap, BTreeSet};

use axum::{body::Bytes, http::Response};
use chrono::TimeDelta;
use reqwest::{Body, Request, RequestBuilder};
use serde_json::{Value, json};
use sprag_protocol::Time;

use super::{function::Function, world::State};

/// Nothing listens here: every request is answered by [`send`].
pub const URL: &str = "http://127.0.0.1:9";

#[derive(Clone, Default)]
pub struct Hub {
    /// The App's comments, each with its issue.
    pub comments: Vec<(u64, Value)>,
    pub pulls: Vec<Value>,
    /// The commit of each branch that has been pushed.
    pub branches: BTreeMap<String, String>,
    /// Whether each commit whose checks have ended passed them.
    pub checks: BTreeMap<String, bool>,
    /// Every event so far. Its index is its delivery's id.
    pub events: Vec<(&'static str, Value)>,
    /// The deliveries that are yet to be attempted, and when.
    pub sending: Vec<(Time, usize)>,
    pub attempts: Vec<Value>,
    pub taken: BTreeSet<usize>,
    /// The idempotency key of each post to the site.
    pub posts: Vec<String>,
}

/// Numbers from here on are pull requests.
pub const FIRST_PULL: u64 = 1000;

impl Hub {
    /// A pull request with its branch's latest commit.
    pub fn pull(&mut self, number: u64) -> &mut Value {
        let pull = &mut self.pulls[(number - FIRST_PULL) as usize];
        if pull["state"] == "open" {
            pull["head"]["sha"] =
                self.branches[pull["head"]["ref"].as_str().unwrap()].clone().into();
        }
        pull
    }

    pub fn all_pulls(&mut self) -> Vec<Value> {
        (FIRST_PULL..).take(self.pulls.len()).map(|number| self.pull(number).clone()).collect()
    }

    fn answer(&mut self, request: &Request, now: Time) -> (u16, Value) {
        let body = request.body().and_then(Body::as_bytes).unwrap_or_default();
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let path = request.url().path().trim_start_matches("/repos/acme/app");
        let path: Vec<_> = path.split('/').skip(1).collect();
        let number = |text: &str| text.parse::<u64>().unwrap();
        let bot = json!({ "login": "sprag[bot]" });
        let reply = match (request.method().as_str(), &path[..]) {
            ("POST", ["hook"]) => {
                self.posts.push(request.headers()["idempotency-key"].to_str().unwrap().into());
                json!({})
            }
            ("GET", ["app"]) => json!({ "slug": "sprag" }),
            ("GET", ["installation"]) => json!({ "id": 1, "app_slug": "sprag" }),
            ("POST", ["app", "installations", ..]) => {
                json!({ "token": "t", "expires_at": now + TimeDelta::hours(1) })
            }
            ("GET", ["app", "hook", "deliveries"]) => self.attempts.iter().rev().cloned().collect(),
            ("POST", ["app", "hook", "deliveries", id, "attempts"]) => {
                self.sending.push((now, number(id) as usize));
                json!({})
            }
            ("GET", []) => json!({ "default_branch": "main" }),
            ("GET", ["collaborators", ..]) => json!({ "permission": "write" }),
            ("GET", ["issues", issue, "comments"]) => {
                let here = self.comments.iter().filter(|(on, _)| *on == number(issue));
                here.map(|(_, comment)| comment.clone()).collect()
            }
            ("POST", ["issues", issue, "comments"]) => {
                let comment = json!({
                    "id": self.comments.len(), "html_url": URL, "updated_at": now,
                    "user": bot, "body": body["body"],
                });
                self.comments.push_mut((number(issue), comment)).1.clone()
            }
            ("PATCH", ["issues", "comments", id]) => {
                let (_, comment) = &mut self.comments[number(id) as usize];
                (comment["body"], comment["updated_at"]) = (body["body"].clone(), json!(now));
                comment.clone()
            }
            ("GET", ["pulls"]) => self.all_pulls().into(),
            ("POST", ["pulls"]) => {
                let own = FIRST_PULL + self.pulls.len() as u64;
                self.pulls.push(json!({
                    "number": own, "html_url": URL, "state": "open", "user": bot, "body": body["body"],
                    "head": { "ref": body["head"] }, "base": { "ref": "main" },
                }));
                self.pull(own).clone()
            }
            ("GET" | "PATCH", ["pulls", own]) => self.pull(number(own)).clone(),
            ("PUT", ["pulls", own, "merge"]) => {
                let pull = self.pull(number(own));
                if pull["state"] != "open" || pull["head"]["sha"] != body["sha"] {
                    return (409, json!({ "message": "Head branch was modified." }));
                }
                (pull["state"], pull["merged_at"]) = (json!("closed"), json!(now));
                json!({ "sha": body["sha"] })
            }
            ("GET", ["pulls", _, "reviews", _]) => json!({ "body": "Look again." }),
            ("GET", ["pulls", _, "reviews", _, "comments"]) => json!([]),
            ("GET", ["commits", commit, _]) => {
                let state = match self.checks.get(*commit) {
                    Some(true) => "success",
                    Some(false) => "failure",
                    None => "pending",
                };
                json!({ "check_suites": [], "check_runs": [], "statuses": [{ "state": state }] })
            }
            _ => panic!("GitHub has no {} {}", request.method(), request.url()),
        };
        (200, reply)
    }
}

/// A request is answered, rate limited or refused; or its connection breaks, before or after it took effect.
pub async fn send(
    function: Function,
    request: RequestBuilder,
) -> reqwest::Result<reqwest::Response> {
    let request = request.build()?;
    let answer = |state: &mut State| match state.mishap(40) {
        true => (if state.rng.bool() { 429 } else { 502 }, Value::Null),
        false => state.hub.answer(&request, state.now),
    };
    let (status, body) = match function.call_once(answer).await {
        Some((status, body)) => (status, Body::from(body.to_string())),
        None => {
            let broken = Err::<Bytes, _>(std::io::Error::other("the connection broke"));
            (200, Body::wrap_stream(futures::stream::iter([broken])))
        }
    };
    Ok(Response::builder().status(status).body(body).unwrap().into())
}
