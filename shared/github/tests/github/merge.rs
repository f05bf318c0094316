use fake_github::{FakeGitHub, Lose};
use serde_json::{Value, json};
use sprag_github::App;

use crate::{count, perform, start};

/// Pull request 1, and its head.
async fn proposed() -> (FakeGitHub, App, String) {
    let (github, app) = start().await;
    let sha = github.push_commit("alice", "fix", &[("src/a", "fixed")]);
    github.open_pull("alice", "fix", "Fix");
    (github, app, sha)
}

async fn merge(app: &App, sha: &str) -> Value {
    perform(app, Some(1), json!({ "merge": { "commit": sha } }), "m").await
}

#[tokio::test]
async fn a_merge_whose_reply_was_lost_is_merged_once() {
    let (github, app, sha) = proposed().await;
    github.push_commit("alice", "main", &[("b", "other")]);
    github.allow_merges(&["squash"]);
    github.lose_replies(Lose::Every);
    let output = merge(&app, &sha).await;
    assert_eq!(output, json!({ "outcome": "merged", "sha": github.head("main"), "reason": null }));
    assert_eq!(count(&github, "/merge"), 1);
    assert_eq!(github.file("main", "src/a").unwrap(), "fixed");
    assert_eq!(github.file("main", "b").unwrap(), "other");
}

#[tokio::test]
async fn a_later_commit_is_never_merged_or_called_merged() {
    let (github, app, sha) = proposed().await;
    let later = github.push_commit("bob", "fix", &[("b", "unseen")]);
    let output = merge(&app, &sha).await;
    assert_eq!((&output["outcome"], &output["sha"]), (&json!("moved"), &json!(later)));
    github.merge("alice", 1);
    assert_eq!(merge(&app, &sha).await["outcome"], "closed");
}

#[tokio::test]
async fn protection_a_conflict_and_closing_are_outcomes() {
    let (github, app, sha) = proposed().await;
    github.block_merges(Some("Two reviews are required."));
    let blocked =
        json!({ "outcome": "blocked", "sha": sha, "reason": "Two reviews are required." });
    assert_eq!(merge(&app, &sha).await, blocked);
    github.block_merges(None);
    github.push_commit("alice", "main", &[("src/a", "otherwise")]);
    assert_eq!(merge(&app, &sha).await["outcome"], "conflict");
    github.close("alice", 1);
    assert_eq!(merge(&app, &sha).await["outcome"], "closed");
}
