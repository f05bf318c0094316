use fake_github::{Lose, REPO};
use serde_json::json;
use sprag_github::Error;
use sprag_protocol::github::{Action, Subject};

use crate::{perform, start};

#[tokio::test]
async fn a_comment_whose_reply_was_lost_is_found_on_any_page() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    for _ in 0..5 {
        github.comment("bob", number, "Me too");
    }
    github.set_page_size(2);
    github.lose_replies(Lose::Nth(1));
    let hello = Action::Comment("Hello".into());
    let lost = app.perform(REPO, Some(number), &hello, "one").await;
    assert!(matches!(lost, Err(Error::Passing(_))), "{lost:?}");
    let output = app.perform(REPO, Some(number), &hello, "one").await.unwrap();
    assert_eq!(output["outcome"], "posted");
    assert_eq!(output["id"], github.comments(number)[5].0);
    assert_eq!(github.next_comment(number).await, "Hello");
}

#[tokio::test]
async fn only_the_apps_own_marker_counts() {
    let (github, app) = start().await;
    let (first, second) = (github.open_issue("bob", "A", ""), github.open_issue("bob", "B", ""));
    perform(&app, Some(first), json!({ "comment": "Hello" }), "one").await;
    let marked = github.comments(first).remove(0).2;
    github.comment("mallory", second, &marked);
    github.comment("other[bot]", second, &marked);
    perform(&app, Some(second), json!({ "comment": marked }), "two").await;
    perform(&app, Some(second), json!({ "comment": "Again" }), "one").await;
    assert_eq!(github.next_comment(first).await, "Hello");
    assert_ne!(github.next_comment(second).await, marked);
    assert_eq!(github.next_comment(second).await, "Again");
}

#[tokio::test]
async fn a_long_comment_is_cut_to_fit() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    perform(&app, Some(number), json!({ "comment": "@é ".repeat(40_000) }), "m").await;
    assert!(github.next_comment(number).await.ends_with("GitHub takes no more.*"));
}

#[tokio::test]
async fn there_is_one_status_comment_even_after_it_is_deleted() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    let subject = Subject { repo: REPO.into(), number };
    let upsert = async |body, known| app.upsert_comment(&subject, "run", body, known).await;
    github.lose_replies(Lose::Nth(1));
    assert!(upsert("Starting", None).await.unwrap_err().is_passing());
    let first = upsert("Working", None).await.unwrap();
    let edited = upsert("Waiting", Some(first.id)).await.unwrap();
    assert!(edited.id == first.id && edited.at > first.at);
    assert_eq!(github.status_comments(number), ["Waiting"]);
    assert_eq!(github.try_next_comment(number), None);

    github.delete_comment("alice", first.id);
    let second = upsert("Done", Some(first.id)).await.unwrap();
    assert_eq!(upsert("Done", Some(first.id)).await.unwrap(), second);
    assert_eq!(github.status_comment(number).await, "Done");
}

#[tokio::test]
async fn labels_and_reactions_are_safe_to_repeat() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    github.label("alice", number, "to do/now?");
    let comment = github.comment("alice", number, "/sprag fix");
    app.react(REPO, comment).await.unwrap();
    app.react(REPO, comment).await.unwrap();
    assert_eq!(github.reactions(comment), ["eyes"]);

    github.lose_replies(Lose::Every);
    let action = json!({ "label": { "add": ["doing"], "remove": ["to do/now?"] } });
    assert_eq!(perform(&app, Some(number), action, "m").await, json!({ "outcome": "labelled" }));
    assert_eq!(github.issue(number).labels, ["doing"]);
}

#[tokio::test]
async fn a_missing_issue_is_refused_and_a_missing_number_invalid() {
    let (_github, app) = start().await;
    let remove = Action::Label { add: vec![], remove: vec!["a".into()] };
    let refused = Error::Refused { status: 404, message: "Not Found".into() };
    assert_eq!(app.perform(REPO, Some(9), &remove, "m").await, Err(refused));
    assert!(matches!(app.perform(REPO, None, &remove, "m").await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn search_gives_every_page_cleaned() {
    let (github, app) = start().await;
    github.set_page_size(1);
    for number in 1..=4 {
        github.open_issue("bob", "Bug", "seen<!-- unseen -->");
        github.label("alice", number, if number == 2 { "other" } else { "good first" });
    }
    github.close("alice", 3);
    let found = perform(&app, None, json!({ "search": "is:open label:\"good first\"" }), "m").await;
    let item = |number: u64| {
        let url = github.clone_url().replace(".git", &format!("/issues/{number}"));
        json!({
            "repo": REPO, "number": number, "title": "Bug", "body": "seen", "url": url,
            "clone_url": github.clone_url(),
        })
    };
    assert_eq!(found, json!({ "outcome": "found", "items": [item(1), item(4)] }));
}
