//! The fake's own guarantees, on which other tests rest.

use fake_github::REPO;
use serde_json::{Value, json};

use crate::{perform, start};

async fn post(url: String, token: &str, body: Value) -> u16 {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).user_agent("test");
    let request = http.build().unwrap().post(url).bearer_auth(token).json(&body);
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
#[should_panic(expected = "was never read")]
async fn an_unread_comment_fails_the_test() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    perform(&app, Some(number), json!({ "comment": "Hello" }), "m").await;
}

#[tokio::test]
#[should_panic(expected = "must be narrowed")]
async fn a_token_for_everything_fails_the_test() {
    let (github, app) = start().await;
    let id = app.installation(REPO).await.unwrap();
    let url = format!("{}/app/installations/{id}/access_tokens", github.api_url());
    assert_eq!(post(url, &app.jwt(), json!({})).await, 422);
}

#[tokio::test]
async fn a_git_token_cannot_comment() {
    let (github, app) = start().await;
    let number = github.open_issue("alice", "Bug", "");
    let token = app.git_token(REPO, true).await.unwrap();
    let url = format!("{}/repos/{REPO}/issues/{number}/comments", github.api_url());
    assert_eq!(post(url, &token.secret, json!({ "body": "Hello" })).await, 403);
}

#[tokio::test]
#[ignore = "needs SPRAG_GITHUB_OPENAPI; run .ci/run github"]
#[should_panic(expected = "departs from the OpenAPI description: request at `/body`")]
async fn a_request_that_github_does_not_describe_fails_the_test() {
    let (github, _) = start().await;
    let url = format!("{}/repos/{REPO}/issues/1/comments", github.api_url());
    assert_eq!(post(url, "none", json!({ "body": 1 })).await, 401);
}
