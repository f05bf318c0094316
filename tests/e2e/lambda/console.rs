use reqwest::redirect::Policy;
use serde_json::json;

use super::emulator::Emulator;
use crate::support::{NOTES, says};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_reviewer_signs_in_and_answers_through_the_console_function_within_its_role() {
    let aws = Emulator::start(&["start", "poll", "manage", "wake", "console"]).await;
    aws.api.push("notes", NOTES).await.expect(200);
    let run = aws.api.start("notes", json!({ "title": "The plan" })).await;
    let client = crate::support::direct();
    let client = client.redirect(Policy::none()).build().unwrap();
    let post = |path: &str, form: String| {
        let request = client.post(format!("{}/console/{path}", aws.api.url)).body(form);
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        request.header("sec-fetch-site", "same-origin")
    };
    let signed_in = post("sign-in", format!("token={}", aws.api.token)).send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    for path in ["/".to_owned(), format!("/console/runs/{run}")] {
        let page = client.get(format!("{}{path}", aws.api.url)).header("cookie", cookie);
        says(page.send().await.unwrap().text().await.unwrap(), &run[..8]);
    }
    let form = "gate=open&visit=1&event=note&text%3Atext=Fine".to_owned();
    let answer = post(&format!("runs/{run}/answer"), form).header("cookie", cookie);
    assert_eq!(answer.send().await.unwrap().status(), 303);
    aws.api.until(&run, "the next visit", |run| run["gates"][0]["visit"] == 2).await;
    assert!(aws.account.callers("dynamodb:PutItem").contains("console"));
}
