//! What happens on GitHub: issues are labelled, checks end, reviews come in, and each is delivered.

use chrono::TimeDelta;
use futures::future::join_all;
use serde_json::{Value, json};
use sprag_github::webhook;
use sprag_protocol::api;
use sprag_service::Service;

use super::{actors::Cast, function::WEBHOOK_SECRET, world::State};

impl State {
    /// Queues a delivery, which may come late, and so out of order, or twice.
    fn happen(&mut self, event: &'static str, mut payload: Value) {
        payload["repository"] =
            json!({ "full_name": "acme/app", "clone_url": "https://git.test/app" });
        payload["sender"] = json!({ "login": "ada" });
        for _ in 0..1 + u8::from(self.mishap(5)) {
            let late = if self.mishap(3) { self.rng.i64(0..20) } else { 0 };
            self.hub.sending.push((self.now + TimeDelta::seconds(late), self.hub.events.len()));
        }
        self.hub.events.push((event, payload));
    }

    pub fn label_an_issue(&mut self) {
        let issue = json!({ "number": self.hub.events.len() + 1, "title": "Go.", "state": "open", "updated_at": self.now });
        self.happen(
            "issues",
            json!({ "action": "labeled", "label": { "name": "sprag" }, "issue": issue }),
        );
    }

    fn review(&mut self, pull: &Value, verdict: &str) {
        let review = json!({
            "id": 1, "state": verdict, "commit_id": pull["head"]["sha"],
            "user": { "login": "ada" }, "submitted_at": self.now,
        });
        let payload = json!({ "action": "submitted", "review": review, "pull_request": pull });
        self.happen("pull_request_review", payload);
    }

    /// Ends the checks of a pull request's head. The maintainer sends one that fails back.
    fn check(&mut self, pull: &Value) {
        let (head, passed) = (&pull["head"], !self.mishap(4));
        self.hub.checks.insert(head["sha"].as_str().unwrap().into(), passed);
        let suite = json!({
            "head_sha": head["sha"], "head_branch": head["ref"], "updated_at": self.now,
            "pull_requests": [{ "number": pull["number"] }],
        });
        self.happen("check_suite", json!({ "action": "completed", "check_suite": suite }));
        if !passed {
            self.review(pull, "changes_requested");
        }
    }
}

impl Cast {
    /// Whether a gate is for GitHub alone to answer, so that a lost review leaves its run stuck.
    pub fn is_on_github(&self, gate: &api::Gate) -> bool {
        let pulls = self.world.lock().hub.all_pulls();
        let reason = gate.show.get("reason").and_then(Value::as_str);
        gate.id == "review"
            && reason.is_none_or(|reason| reason.starts_with("It is approved"))
            && pulls.iter().any(|pull| pull["head"]["sha"].as_str() == gate.commit.as_deref())
    }

    /// Each commit gets one result of its checks and one review, in either order.
    pub async fn maintain(&self) -> bool {
        let due: Vec<_> = {
            let (mut state, mut notes) = (self.world.lock(), self.notes.borrow_mut());
            for pull in state.hub.all_pulls().iter().filter(|pull| pull["state"] == "open") {
                let commit = pull["head"]["sha"].as_str().unwrap();
                if !state.hub.checks.contains_key(commit) {
                    if state.rng.bool() {
                        state.check(pull);
                    }
                } else if !state.hub.checks[commit] {
                    continue;
                }
                let failed = state.hub.checks.get(commit) == Some(&false);
                if !failed && state.rng.bool() && notes.reviewed.insert(commit.into()) {
                    let approves = !state.mishap(3);
                    notes.approved.extend(approves.then(|| commit.into()));
                    state.review(pull, if approves { "approved" } else { "changes_requested" });
                }
            }
            let now = state.now;
            state.hub.sending.extract_if(.., |(at, _)| *at <= now).map(|(_, id)| id).collect()
        };
        join_all(due.iter().map(|id| self.deliver(*id))).await;
        !due.is_empty()
    }

    /// GitHub tries once. It is for sprag to ask again for what failed.
    async fn deliver(&self, id: usize) {
        let (event, payload) = self.world.lock().hub.events[id].clone();
        let body = payload.to_string().into_bytes();
        let signature = webhook::sign(WEBHOOK_SECRET, &body);
        let receive = async |service: Service| {
            service.receive_delivery(&id.to_string(), event, Some(&signature), &body).await
        };
        let taken = matches!(self.world.invoke(receive).await, Some(Ok(())));
        let state = &mut *self.world.lock();
        state.hub.taken.extend(taken.then_some(id));
        let again = state.hub.attempts.iter().any(|attempt| attempt["id"] == id);
        state.hub.attempts.push(json!({
            "id": id, "guid": id.to_string(), "event": event, "delivered_at": state.now,
            "redelivery": again, "status_code": if taken { 202 } else { 502 },
        }));
    }
}
