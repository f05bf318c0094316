use fake_github::{Lose, REPO};
use serde_json::json;
use sprag_github::Error;

use crate::{perform, start};

#[tokio::test]
async fn a_pull_request_is_opened_once_and_then_updated() {
    let (github, app) = start().await;
    let sha = github.push_commit("alice", "sprag/a&b", &[("a", "1")]);
    github.lose_replies(Lose::Every);
    let action = json!({ "pull_request": { "title": "Fix", "body": "Why", "head": "sprag/a&b" } });
    let opened = perform(&app, None, action, "one").await;
    let url = github.clone_url().replace(".git", "/pull/1");
    assert_eq!(opened, json!({ "outcome": "opened", "number": 1, "url": url, "sha": sha }));

    let sha = github.push_commit("alice", "sprag/a&b", &[("a", "2")]);
    let action = json!({ "pull_request": { "title": "Better", "head": "sprag/a&b", "closes": 9 } });
    let updated = perform(&app, None, action, "two").await;
    assert_eq!(updated, json!({ "outcome": "updated", "number": 1, "url": url, "sha": sha }));
    let [pull] = &github.pulls()[..] else { panic!("{:?}", github.pulls()) };
    assert_eq!(pull.title, "Better");
    assert!(pull.body.ends_with("-->\nWhy\n\nCloses #9"), "{}", pull.body);
}

#[tokio::test]
async fn merging_closes_only_the_issue_that_was_named() {
    let (github, app) = start().await;
    let (named, other) = (github.open_issue("bob", "A", ""), github.open_issue("bob", "B", ""));
    github.push_commit("alice", "fix", &[("a", "1")]);
    let pull =
        json!({ "title": "Fix #2", "body": "Closes #2\n```", "head": "fix", "closes": named });
    perform(&app, None, json!({ "pull_request": pull }), "m").await;
    assert!(github.issue(3).body.contains("-->\nCloses #1\n"), "an open fence would swallow it");
    github.merge("alice", 3);
    assert!(!github.issue(named).open && github.issue(other).open);
}

#[tokio::test]
async fn no_commits_is_an_outcome_and_no_branch_a_refusal() {
    let (_github, app) = start().await;
    let action = |head| json!({ "pull_request": { "title": "Fix", "head": head } });
    assert_eq!(perform(&app, None, action("main"), "m").await["outcome"], "unchanged");
    let missing =
        app.perform(REPO, None, &serde_json::from_value(action("no")).unwrap(), "m").await;
    let message = "Validation Failed: head invalid".into();
    assert_eq!(missing, Err(Error::Refused { status: 422, message }));
}

#[tokio::test]
async fn a_forks_pull_request_is_known_by_its_commit() {
    let (github, app) = start().await;
    let number = github.open_fork_pull("bob", "Mine", &[("a", "1")]);
    let pull = app.pull(REPO, number).await.unwrap();
    assert!(pull.fork && pull.open && !pull.merged && pull.base == "main");
    assert_eq!(github.head("refs/pull/1/head").unwrap(), pull.sha);
    assert_eq!(app.pulls_with(REPO, &pull.sha).await.unwrap(), [pull]);
}

#[tokio::test]
async fn a_review_is_read_with_its_inline_comments() {
    let (github, app) = start().await;
    github.set_page_size(1);
    github.push_commit("alice", "fix", &[("a.rs", "one\ntwo\n")]);
    let number = github.open_pull("bob", "fix", "Fix");
    let inline = [("a.rs", 1, "Rename<!-- x -->"), ("a.rs", 2, "Drop")];
    let review = github.review("alice", number, "changes_requested", "Nearly", &inline);
    assert_eq!(
        app.review_text(REPO, number, review).await.unwrap(),
        "Nearly\n\na.rs:1\n> +one\n\nRename\n\na.rs:2\n> +two\n\nDrop"
    );
}
