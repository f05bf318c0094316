use serde_json::Value;
use sprag_github::webhook::{self, Delivery, Kind};

use crate::identity;

#[test]
#[ignore = "needs SPRAG_TEST_DATA; run .ci/run github"]
fn every_example_payload_is_read() {
    let path = format!("{}/cases/github-webhooks.json", std::env::var("SPRAG_TEST_DATA").unwrap());
    let cases: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = cases["deliveries"].as_array().unwrap();
    assert!(cases.len() > 200);
    for case in cases {
        let (event, payload) = (case["event"].as_str().unwrap(), &case["payload"]);
        let form = serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap();
        assert_eq!(webhook::payload(form.as_bytes()).as_ref(), Ok(payload));
        assert_eq!(webhook::cleaned(payload.clone())["sender"], payload["sender"]);

        let read = Delivery::read(event, payload, &identity());
        assert!(!read.own);
        assert_eq!(read.repo.as_deref(), payload["repository"]["full_name"].as_str());
        if event.starts_with("issue") || event.starts_with("pull_request") {
            assert!(read.subject.is_some() && read.at.is_some(), "{read:?}");
        }
        let signals = [
            "issue_comment.created",
            "pull_request.closed",
            "pull_request.synchronize",
            "pull_request_review.submitted",
            "check_run.completed",
            "check_suite.completed",
            "status",
        ];
        assert_eq!(read.signal.is_some(), signals.iter().any(|name| read.is(name)), "{read:?}");
        if let Some(signal) = read.signal {
            assert!(!signal.author.is_empty() && read.at.is_some());
            assert_eq!(signal.commit.is_none(), signal.kind == Kind::Comment);
        }
    }
}
