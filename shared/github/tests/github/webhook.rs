use fake_github::{APP_ID, Check, FakeGitHub, REPO, WEBHOOK_SECRET};
use serde_json::{Value, json};
use sprag_github::{
    command::Command,
    webhook::{self, Delivery, Identity, Kind},
};
use sprag_protocol::github::{SIGNALS, Subject};

use crate::{identity, perform, start};

fn received(github: &FakeGitHub, app: &Identity) -> Vec<Delivery> {
    let read = |sent: fake_github::Delivery| {
        assert!(webhook::verify(&[WEBHOOK_SECRET], Some(&sent.signature()), &sent.body()));
        Delivery::read(&sent.event, &webhook::payload(&sent.body()).unwrap(), app)
    };
    github.take_deliveries().into_iter().map(read).collect()
}

#[test]
fn a_signature_must_be_this_bodys_under_one_of_the_secrets() {
    // The example in GitHub's guide to validating deliveries.
    let (secret, body) = ("It's a Secret to Everybody", b"Hello, World!");
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_eq!(webhook::sign(secret, body), signature);
    assert!(webhook::verify(&["new", secret], Some(signature), body));
    assert!(!webhook::verify(&["new"], Some(signature), body));
    assert!(!webhook::verify(&[secret], Some(signature), b"Hello, World!\n"));
    assert!(!webhook::verify(&[""], Some(&webhook::sign("", body)), body));
    for wrong in [None, Some("sha256="), Some(&signature[..39]), Some(&signature[7..])] {
        assert!(!webhook::verify(&[secret], wrong, body), "{wrong:?}");
    }
}

#[test]
fn a_body_is_json_or_a_form() {
    assert_eq!(webhook::payload(br#"{"a":"b c"}"#), Ok(json!({ "a": "b c" })));
    assert_eq!(webhook::payload(b"payload=%7B%22a%22%3A%22b+c%22%7D"), Ok(json!({ "a": "b c" })));
    for body in [&b""[..], b"null", b"payload=1", b"\xff"] {
        assert_eq!(webhook::payload(body), Err(webhook::Malformed));
    }
}

#[test]
fn a_payload_of_any_shape_is_read() {
    for payload in [Value::Null, json!([]), json!({ "issue": 1, "comment": { "body": null } })] {
        for event in ["issue_comment", "status", "push", "check_run", "yet_to_be_invented"] {
            let read = Delivery::read(event, &payload, &identity());
            assert!(read.is(event) && read.subject.is_none() && read.signal.is_none());
        }
        assert_eq!(webhook::cleaned(payload.clone()), payload);
    }
    let cleaned =
        webhook::cleaned(json!({ "issue": { "title": "a\u{202e}", "body": "b<!--c-->" } }));
    assert_eq!(cleaned, json!({ "issue": { "title": "a", "body": "b" } }));
}

#[tokio::test]
async fn what_people_do_becomes_signals_for_the_commit_they_saw() {
    let (github, _) = start().await;
    let first = github.push_commit("bob", "fix", &[("a", "1")]);
    let number = github.open_pull("bob", "fix", "Fix");
    github.review("alice", number, "changes_requested", "No", &[("a", 1, "Here")]);
    let second = github.push_commit("bob", "fix", &[("a", "2")]);
    github.start_check(&second, "test");
    github.finish_check(&second, Check::passed("test"));
    github.review("alice", number, "approved", "", &[]);
    github.merge("alice", number);

    let mut signals = Vec::new();
    for read in received(&github, &identity()) {
        let Some(signal) = read.signal else { continue };
        assert_eq!(read.subject, Some(Subject { repo: REPO.into(), number }));
        assert!(read.on_pull && read.at.is_some());
        assert_eq!(read.branch.as_deref(), Some("fix"));
        assert!(signal.kind.name().is_none_or(|name| SIGNALS.contains(&name)));
        signals.push((signal.kind, signal.commit.unwrap()));
    }
    assert_eq!(signals.remove(0), (Kind::ChangesRequested, first));
    let rest =
        [Kind::Pushed, Kind::ChecksChanged, Kind::ChecksChanged, Kind::Approved, Kind::Merged];
    assert_eq!(signals, rest.map(|kind| (kind, second.clone())));
}

#[tokio::test]
async fn only_a_new_comment_is_a_command() {
    let (github, _) = start().await;
    let number = github.open_issue("bob", "Bug", "/sprag fix");
    let id = github.comment("alice", number, "/sprag fix it\r\n");
    github.edit_comment("alice", id, "/sprag approve");
    let signals: Vec<_> = received(&github, &identity()).into_iter().map(|d| d.signal).collect();
    let [None, Some(signal), None] = &signals[..] else { panic!("{signals:?}") };
    assert_eq!((&*signal.author, signal.comment), ("alice", Some(id)));
    assert_eq!(signal.command, Some(Command::Typed { word: "fix".into(), text: "it".into() }));
}

#[tokio::test]
async fn the_app_knows_its_own_output_from_checks_on_it() {
    let (github, app) = start().await;
    let sha = github.push_commit("alice", "fix", &[("a", "1")]);
    perform(&app, None, json!({ "pull_request": { "title": "Fix", "head": "fix" } }), "m").await;
    github.finish_check(&sha, Check::passed("test"));
    let own = |app| received(&github, &app).iter().map(|read| read.own).collect::<Vec<_>>();
    assert_eq!(own(identity()), [false, true, false, false]);

    perform(&app, Some(1), json!({ "comment": "Hello" }), "m").await;
    github.comment("other[bot]", 1, &github.next_comment(1).await);
    assert_eq!(own(Identity { app_id: APP_ID, slug: None }), [true, false]);
}
