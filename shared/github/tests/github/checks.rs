use fake_github::{Check, REPO};
use serde_json::json;
use sprag_github::Verdict;

use crate::{perform, start};

#[tokio::test]
async fn checks_pass_only_when_every_run_and_status_has() {
    let (github, app) = start().await;
    github.set_page_size(1);
    let sha = github.head("main").unwrap();
    let verdict = async || app.checks(REPO, &sha).await.unwrap().outcome;
    assert_eq!(verdict().await, Verdict::None);
    github.finish_check(&sha, Check { conclusion: "skipped".into(), ..Check::passed("docs") });
    github.start_check(&sha, "test");
    assert_eq!(verdict().await, Verdict::Pending);
    github.finish_check(&sha, Check::failed("test", "no"));
    assert_eq!(verdict().await, Verdict::Failed);
    github.finish_check(&sha, Check::passed("test"));
    assert_eq!(verdict().await, Verdict::Passed);
    for (state, then) in
        [("pending", Verdict::Pending), ("error", Verdict::Failed), ("success", Verdict::Passed)]
    {
        github.set_status(&sha, "deploy", state, "");
        assert_eq!(verdict().await, then);
    }
}

#[tokio::test]
async fn the_report_has_each_failure_however_long_another_is() {
    let (github, app) = start().await;
    let sha = github.head("main").unwrap();
    let test = Check {
        title: "Two tests failed".into(),
        text: format!("{}the last line", "é".repeat(60_000)),
        annotations: vec![("src/a.rs".into(), 7, "left != right".into())],
        ..Check::failed("test", "The summary")
    };
    github.finish_check(&sha, test);
    github.finish_check(&sha, Check::passed("lint"));
    github.set_status(&sha, "deploy", "failure", "No room");
    let output = perform(&app, None, json!({ "checks": { "commit": sha } }), "m").await;
    assert_eq!(output["outcome"], "failed");
    let report = output["report"].as_str().unwrap();
    for part in
        ["Two tests", "The summary", "the last line", "src/a.rs:7: left != right", "No room"]
    {
        assert!(report.contains(part), "{part}");
    }
    assert!(report.len() <= 24_000 && !report.contains("lint"));
}
