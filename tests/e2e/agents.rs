//! Real agents against the scripted model. `.ci/run agents` puts them on PATH, with no route out.

mod four;
mod processes;

use serde_json::json;
use sprag_protocol::runner::Runner;

use crate::support::{
    Api, Lab, git,
    model::{KEY, Line, Model, finish, shell},
    says,
};

async fn start(lab: &Lab, more: &[&str]) -> String {
    let usual = ["-p", "model=scripted/m", "-i", "prompt=Write the answer down."];
    lab.start_task("task", "opencode", &[&usual[..], more].concat()).await.ok()
}

#[test]
fn the_versions_that_people_are_told_to_install_are_those_tested_and_in_the_image() {
    let files = [
        include_str!("../../.ci/suites/agents.sh"),
        include_str!("../../infra/docker/agents.Dockerfile"),
        include_str!("../../docs/agents.md"),
    ];
    for (_, runner) in Runner::NAMED {
        for package in runner.lacks("it").split_once("--global ").unwrap().1.split(' ') {
            files.iter().for_each(|file| says(file, package));
        }
    }
}

#[tokio::test]
async fn each_api_passes_the_proxy_and_is_counted_streamed_or_not() {
    let gemini = ["/v1beta/models/m:generateContent", "/v1beta/models/m:streamGenerateContent"];
    let cases = [
        ("anthropic/m", "ANTHROPIC", vec!["/v1/messages"]),
        ("openai/m", "OPENAI", vec!["/responses", "/chat/completions"]),
        ("google/m", "GEMINI", gemini.to_vec()),
    ];
    for (name, stem, paths) in cases {
        let mut lab = Lab::new();
        let model = Model::serve_as(&mut lab, name, [Line::Say("Hello.")]).await;
        let _dev = lab.dev(&[]).await;
        let script = format!(r#"sprag pick ask -d question="${stem}_BASE_URL ${stem}_API_KEY""#);
        let run = lab.task(&script, &["-p", &format!("model={name}")]).await;
        let gate = lab.gate(&run, "working.asking").await;
        let (url, key) = gate["show"]["question"].as_str().unwrap().split_once(' ').unwrap();
        let proxy = Api::new(url.into(), key.into());
        for (path, stream) in paths.iter().flat_map(|path| [(path, false), (path, true)]) {
            says(
                proxy.post(path, json!({ "model": "m", "stream": stream })).await.expect(200),
                "Hello.",
            );
        }
        let tokens = model.tokens().await;
        lab.until(&run, "the count", |run| run["usage"]["tokens"] == tokens).await;
    }
}

#[tokio::test]
#[ignore = "needs OpenCode; run .ci/run agents"]
async fn opencode_takes_task_through_failing_tests_a_request_for_changes_and_approval() {
    let mut lab = Lab::new();
    let run_tests = || Line::Call("sprag_run_tests", json!({}));
    let script = [
        Line::Call("write", json!({ "filePath": "answer.txt", "content": "41\n" })),
        run_tests(),
        shell("echo 42 > answer.txt && git add . && git commit -qm 'Write the answer' && env"),
        run_tests(),
        finish("It is 42."),
        shell("echo 'Six times seven.' > why.txt"),
        finish("Said why."),
    ];
    let model = Model::serve(&mut lab, script).await;
    let run = start(&lab, &["-p", "test=grep -x 42 answer.txt", "-i", "thinking=high"]).await;
    assert_eq!(
        lab.gate(&run, "review").await["show"],
        json!({ "summary": "It is 42.", "reason": null })
    );
    lab.sprag(&["answer", &run, "request_changes", "-d", "notes=Say why."]).await.ok();
    let gate = lab.gate(&run, "review").await;
    assert_eq!(gate["show"]["summary"], "Said why.");
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    let branch = lab.ended(&run).await["output"]["branch"].as_str().unwrap().to_owned();
    assert_eq!(git(&lab.repo, &format!("rev-parse {branch}")), gate["commit"]);
    assert_eq!(
        git(&lab.repo, &format!("show {branch}:answer.txt {branch}:why.txt")),
        "42\nSix times seven."
    );

    let requests = model.requests().await;
    assert_eq!(requests.len(), 7, "nothing but the turns' own steps is paid for");
    let last = |index: usize| {
        requests[index]["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
    };
    says(last(0), "Allowed now: ask, run_tests, finish.");
    says(last(2), r#"\"exit_code\":1"#);
    says(last(4), r#"\"exit_code\":0"#);
    says(last(5), "Say why.");
    for earlier in ["Write the answer down.", "echo 42 > answer.txt", "It is 42."] {
        says(&requests[5]["messages"], earlier);
    }
    for request in &requests {
        assert_eq!(
            (&request["reasoning_effort"], &request["tools"]),
            (&json!("high"), &requests[0]["tools"])
        );
    }
    assert!(last(3).contains("stand-in-") && !json!(requests).to_string().contains(KEY));
}

#[tokio::test]
#[ignore = "needs OpenCode; run .ci/run agents"]
async fn opencode_goes_on_after_a_reboot_and_hears_its_held_answer() {
    let mut lab = Lab::new();
    let model = Model::serve(
        &mut lab,
        [Line::Call("sprag_ask", json!({ "question": "Which answer?" })), finish("Done.")],
    )
    .await;
    let run = start(&lab, &[]).await;
    lab.gate(&run, "working.asking").await;
    lab.pull_the_plug();

    let key = lab.env.pop().unwrap();
    lab.sprag(&["answer", &run, "reply", "-d", "text=Forty-two."]).await.ok();
    lab.until(&run, "a wait for the key", |run| {
        run["workspaces"][0]["waiting"].to_string().contains("export SCRIPTED_API_KEY")
    })
    .await;
    lab.env.push(key);
    let _watcher = lab.spawn(&["watch", &run]);
    assert_eq!(lab.gate(&run, "review").await["show"]["summary"], "Done.");
    let resumed = model.requests().await[1]["messages"].to_string();
    ["Write the answer down.", "Which answer?", "Notice", "Forty-two."]
        .iter()
        .for_each(|words| says(&resumed, words));
}

#[tokio::test]
#[ignore = "needs OpenCode; run .ci/run agents"]
async fn opencode_faults_when_it_only_talks_runs_away_or_its_model_keeps_failing() {
    let cases = [
        (
            Line::Say("All done!"),
            "kept stopping without a pick that ends its turn (it last said: All done!)",
        ),
        (shell("true"), "ran away again after a restart (it made the same call 4 times running"),
        (Line::Fail(500), "its model kept failing"),
    ];
    for (line, reason) in cases {
        let mut lab = Lab::new();
        let _model = Model::serve(&mut lab, [line]).await;
        let run = start(&lab, &[]).await;
        says(&lab.gate(&run, "review").await["show"]["reason"], reason);
    }
}
