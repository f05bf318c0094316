//! The console in Chromium. Each test sets a server up, and runs a script from `tests/browser`.

use serde_json::json;

use crate::{
    console::Console,
    support::{
        Lab, git,
        model::{Line, Model, finish, shell},
    },
};

const MARKUP: &str = "See <script>alert(1)</script> <img src=x onerror=alert(2)> \
    ![a](http://pictures.invalid/a.png) [b](javascript:alert(3))";
const BRANCH: &str = "<img/src=x/onerror=alert(4)>";

async fn play(script: &str, lab: &Lab, console: &Console) {
    let mut node = lab.program("node");
    node.arg(format!("{}/../tests/browser/{script}.mjs", env!("CARGO_MANIFEST_DIR")));
    node.envs([("LINK", &*console.link), ("TOKEN", &console.api.token)]);
    node.envs([("MARKUP", MARKUP), ("BRANCH", BRANCH)]);
    let passed = ["NODE_PATH", "SPRAG_SCREENSHOTS"].into_iter();
    node.envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
    let output = node.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

async fn push(lab: &Lab, name: &str, params: &[&str]) {
    let params = ["runner=opencode", "model=scripted/m"].iter().chain(params);
    let flags = params.flat_map(|param| ["-p", param]);
    lab.sprag(&["push", name].into_iter().chain(flags).collect::<Vec<_>>()).await.ok();
}

#[tokio::test]
#[ignore = "needs Chromium and opencode; run .ci/run browser"]
async fn a_reviewer_takes_a_task_from_its_form_to_its_push_and_markup_stays_text() {
    let script = [
        shell("cat greet.sh"),
        Line::Call("sprag_ask", json!({ "question": "Should an empty name greet the **world**?" })),
        shell(
            "cat > greet.sh <<'END'\n#!/bin/sh\nname=${1:-world}\necho \"Hello, $name\"\nEND\n\
             git commit -qam 'Greet by name'",
        ),
        Line::Call("sprag_run_tests", json!({})),
        finish("`greet.sh` now takes a name. With none it greets the world. The tests pass."),
        shell("echo 'Usage: sh greet.sh NAME' > README"),
        finish("The README says how to run it."),
        shell(&format!("echo '{MARKUP}' | tee page.html")),
        Line::Call("sprag_ask", json!({ "question": MARKUP })),
        finish(MARKUP),
    ];
    let mut lab = Lab::new();
    let _model = Model::serve(&mut lab, script).await;
    lab.write("app/greet.sh", "#!/bin/sh\necho Hello\n");
    ["add .", "commit -qm Greet"].iter().for_each(|arguments| drop(git(&lab.repo, arguments)));
    let console = Console::start(&lab).await;
    let repos = format!("repos={}", lab.repo.display());
    push(&lab, "task", &[&repos, "test=sh greet.sh Ada && sh greet.sh && echo 2 passed"]).await;

    play("review", &lab, &console).await;

    let done = console.api.get("/v1/runs?status=done").await.expect(200);
    let branch = done["items"][0]["output"]["branch"].as_str().unwrap();
    assert_eq!(git(&lab.repo, &format!("show {branch}:README")), "Usage: sh greet.sh NAME");
}

#[tokio::test]
#[ignore = "needs Chromium; run .ci/run browser"]
async fn every_page_and_control_works_on_a_laptop_and_a_phone() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let repos = format!("repos={}", lab.repo.display());
    for name in ["task", "plan-code-review"] {
        push(&lab, name, &[&repos]).await;
    }
    for name in ["issue-to-pr", "backlog"] {
        push(&lab, name, &[]).await;
    }
    console.api.push("release", include_str!("../browser/release.yaml")).await.expect(200);
    let ticking = json!({
        "name": "ticking",
        "workspace": { "repos": { "app": lab.repo } },
        "steps": [{ "name": "tick", "command": { "shell": "for n in $(seq 9999); do echo $n; sleep 0.1; done" } }],
    });
    console.api.push("ticking", &ticking.to_string()).await.expect(200);
    play("pages", &lab, &console).await;
}
