//! Work that is handed to `wake`, with the secrets that only it may read.

use fake_github::{FakeGitHub, MAINTAINER};
use serde_json::json;
use wiremock::{Mock, ResponseTemplate, matchers::header};

use super::emulator::Emulator;
use crate::support::{eventually, says};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_delivery_starts_a_run_whose_request_carries_a_secret_that_only_wake_reads() {
    let (mut aws, github) = (Emulator::start(&["wake"]).await, FakeGitHub::start().await);
    let hook = aws.lab.server().await;
    Mock::given(header("x-key", "hush"))
        .respond_with(ResponseTemplate::new(204))
        .mount(&hook)
        .await;
    let given = std::collections::BTreeMap::from_iter(github.env());
    let settings = json!({
        "github": { "app_id": given["SPRAG_GITHUB_APP_ID"].parse::<u64>().unwrap(), "api_url": github.api_url() },
        "secrets": { "hook": [hook.uri()] },
    });
    let file = aws.lab.write("settings.json", &settings.to_string());
    aws.env.insert("SPRAG_SETTINGS".into(), file.display().to_string());
    let key = std::fs::read_to_string(&given["SPRAG_GITHUB_KEY_FILE"]).unwrap();
    // As it is half-way through a rotation.
    let both = format!("newer\n{}", given["SPRAG_GITHUB_WEBHOOK_SECRET"]);
    let secrets = [
        ("SPRAG_GITHUB_KEY", key.as_str(), "wake"),
        ("SPRAG_GITHUB_WEBHOOK_SECRET", &both, "github-webhook"),
        ("SPRAG_SECRET_HOOK", "hush", "wake"),
    ];
    secrets.iter().for_each(|(name, value, _)| aws.account.store(name, value));
    aws.replace("wake").await;
    ["manage", "github-webhook"].into_iter().for_each(|name| aws.spawn(name));

    let workflow = json!({
        "name": "notify",
        "triggers": [{ "github": "issues.labeled" }],
        "http": { "method": "POST", "url": hook.uri(), "headers": { "x-key": { "secret": "hook" } } },
    });
    aws.api.push("notify", &workflow.to_string()).await.expect(200);
    github.open_issue(MAINTAINER, "Fix the widget", "It wobbles.");
    github.label(MAINTAINER, 1, "sprag");
    for delivery in github.take_deliveries() {
        assert_eq!(github.send(&format!("{}/v1/github", aws.api.url), &delivery).await, 202);
    }
    let done = async || {
        let runs = aws.api.get("/v1/runs").await.expect(200);
        (runs["items"][0]["status"] == "done").then_some(runs)
    };
    assert_eq!(eventually("the run", done).await["items"][0]["output"]["status"], 204);
    let reported =
        async || github.status_comments(1).pop().filter(|body| !body.contains("at work"));
    says(eventually("the last status", reported).await, "notify");
    for (name, value, reader) in secrets {
        assert_eq!(aws.account.callers(name), [reader.to_owned()].into());
        assert!(!aws.log().contains(value.lines().last().unwrap()));
    }
    assert!(!aws.account.callers("SPRAG_SIGNING_KEY").contains("github-webhook"));
}
