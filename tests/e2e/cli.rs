//! The command line, where no sandbox is involved.

use serde_json::{Value, json};
use sprag_client::local;

use crate::support::{Lab, NOTES, Printed, eventually, says};

#[tokio::test]
async fn the_demo_lands_its_branch_and_leaves_nothing_behind() {
    let mut lab = Lab::new();
    let temporary = lab.write("tmp/keep", "").parent().unwrap().to_owned();
    lab.set("TMPDIR", temporary.display());
    let printed = lab.sprag(&["demo", "--yes"]).await;
    says(&printed.err, "+echo \"Hello, $1!\"");
    says(&printed.err, "Add to the README (fix-greeting)");
    assert_eq!(printed.json(), json!({ "outcome": "approved", "branch": "fix-greeting" }));
    assert_eq!((temporary.read_dir().unwrap().count(), lab.data.exists()), (1, false));
}

#[tokio::test]
async fn check_points_at_each_mistake_in_the_file_that_has_it() {
    let lab = Lab::new();
    lab.write("flows/main.yaml", "name: main\nuse: parts/inner.yaml\n");
    lab.write("flows/parts/inner.yaml", "name: inner\ninitial: frist\nstates: { first: {} }\n");
    let expected = "flows/parts/inner.yaml:2:10: unknown state `frist`; did you mean `first`?\n    initial: frist\n             ^\n";
    lab.sprag(&["check", "flows/main.yaml"]).await.fails(expected);
    lab.sprag(&["check", "missing.yaml"]).await.fails("cannot read missing.yaml");
    assert_eq!(lab.sprag(&["check", "task"]).await.ok(), "task: ok");
    assert_eq!(lab.sprag(&["check"]).await.code, Some(2));
}

#[tokio::test]
async fn simulate_steps_by_events_time_and_outcomes_and_skips_a_bad_line() {
    let lab = Lab::new();
    let chart = "
name: sim
input: { n: integer }
context: { n: '{{ input.n }}' }
events: { go: { from: chart, data: { by: integer } } }
states:
  a: { on: { go: { target: b, actions: [assign: { n: '{{ context.n + event.by }}' }] } } }
  b: { after: { 1h: c } }
  c: { after: { 1h: d } }
  d: { command: [make], on_done: e }
  e: { type: final, output: '{{ event.output }}' }
";
    lab.write("sim.yaml", chart);
    let lines = [
        json!({ "event": "og" }),
        json!({ "event": "go", "data": { "by": 2 } }),
        json!({ "advance": "2h" }),
        json!({ "done": "d", "output": 7 }),
    ];
    let printed = lab
        .feed(
            &["simulate", "sim.yaml", "-i", "n=1"],
            &lines.map(|line| format!("{line}\r\n")).concat(),
        )
        .await;
    let printed_lines: Vec<Value> =
        printed.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(printed_lines.iter().map(|line| &line["states"][0]).eq(["a", "a", "b", "d", "e"]));
    assert_eq!(
        printed_lines[4],
        json!({ "states": ["e"], "context": { "n": 3 }, "status": "done", "output": 7 })
    );
    printed.fails("line 1: unknown event `og`; did you mean `go`?");
}

#[tokio::test]
async fn a_pushed_workflow_is_run_listed_and_answered_with_no_server_started_by_hand() {
    let lab = Lab::new();
    lab.write("notes.yaml", NOTES);
    says(lab.sprag(&["push", "notes.yaml"]).await.ok(), "notes ");
    let run = lab.sprag(&["run", "notes", "--detach"]).await.ok();
    let short = &run[..8];
    says(lab.sprag(&["runs"]).await.ok(), &format!("{short}  notes     active"));
    says(lab.sprag(&["gates"]).await.ok(), "open  1      note, close");
    says(
        lab.sprag(&["status", &run[..3]]).await.ok(),
        &format!("sprag answer {short} note --visit 1 -d text=..."),
    );

    lab.write("note.txt", "\u{feff}12\r\n\u{1b}[2J");
    assert_eq!(
        lab.sprag(&["answer", short, "note", "-d", "text=@note.txt"]).await.ok(),
        "Answered note at open, visit 1."
    );
    assert_eq!(
        lab.sprag(&["status", short, "--json"]).await.json()["context"]["last"],
        "12\n\u{1b}[2J"
    );
    lab.sprag(&["answer", short, "close", "--visit", "1"]).await.fails("answer visit 2");
    lab.sprag(&["answer", short, "clsoe"]).await.fails("did you mean `close`?");
    for _ in 0..2 {
        lab.sprag(&["answer", short, "close", "--visit", "2"]).await.ok();
    }
    lab.sprag(&["answer", short, "close"]).await.fails("has no open gate; it is done");
    says(lab.sprag(&["history", short]).await.ok(), "admin answered close at open, visit 2");
    assert_eq!(lab.sprag(&["watch", short]).await.ok(), "1");
    eventually("the idle server to end", async || local::find(&lab.data).is_none().then_some(()))
        .await;
}

#[tokio::test]
async fn pairs_are_typed_by_their_fields() {
    let lab = Lab::new();
    let fields = "{ s: string, i: integer, b: boolean, l: list, o: object, either: { type: [string, list] }, at: string }";
    lab.write("echo.yaml", &format!("name: echo\ninput: {fields}\nstates: {{ s: {{ type: final, output: '{{{{ input }}}}' }} }}"));
    let run = async |i: &str| {
        let pairs =
            ["s=007", i, "b=true", "l=[a, 1]", r#"o={"k": null}"#, "either=make: all", "at=@@ada"];
        lab.sprag(&[&["run", "echo.yaml"][..], &pairs.map(|pair| ["-i", pair]).concat()].concat())
            .await
    };
    assert_eq!(
        run("i=7").await.json(),
        json!({ "s": "007", "i": 7, "b": true, "l": ["a", 1], "o": { "k": null }, "either": "make: all", "at": "@ada" })
    );
    run("i=seven").await.fails("`i` must be an integer, not a string");
}

#[tokio::test]
async fn run_exits_0_only_for_done_and_prints_no_escape_code() {
    let lab = Lab::new();
    lab.write(
        "fails.yaml",
        "name: fails\nstates: { s: { type: final, fail: \"No\\e[2J luck.\" } }",
    );
    lab.sprag(&["run", "fails.yaml"]).await.fails(r"The run failed: No\u001b[2J luck.");
    lab.write("notes.yaml", NOTES);
    let follower = lab.spawn(&["run", "notes.yaml"]);
    eventually("the run", async || {
        lab.sprag(&["runs", "--json"]).await.json()["items"].get(1).map(drop)
    })
    .await;
    let run = lab.sprag(&["gates", "--json"]).await.json()["items"][0]["run"].clone();
    lab.sprag(&["cancel", run.as_str().unwrap()]).await.ok();
    Printed::of(follower).await.fails("The run is cancelled.");
}

#[tokio::test]
async fn dev_takes_over_from_a_background_server_and_is_reached_by_url_and_token() {
    let mut lab = Lab::new();
    lab.write("notes.yaml", NOTES);
    let run = lab.sprag(&["run", "notes.yaml", "--detach"]).await.ok();
    lab.set("SPRAG_TOKEN", "chosen");
    let (_dev, api) = lab.dev(&[]).await;
    assert_eq!(api.token, "chosen");
    lab.sprag(&["dev", "--port", "0"]).await.fails("already serves");

    let mut elsewhere = Lab::new();
    elsewhere.set("SPRAG_URL", &api.url);
    elsewhere.sprag(&["runs"]).await.fails("SPRAG_TOKEN is not");
    elsewhere.set("SPRAG_TOKEN", "wrong");
    elsewhere.sprag(&["runs"]).await.fails("the token is not one of this deployment's");
    elsewhere.set("SPRAG_TOKEN", "chosen");
    assert_eq!(
        elsewhere.sprag(&["status", &run, "--json"]).await.json()["states"],
        json!(["open"])
    );
}

#[tokio::test]
async fn run_checks_for_the_agent_its_key_and_the_repository_and_prints_the_mend() {
    let mut lab = Lab::new();
    let run = async |lab: &Lab, repos: &str, model: &str| {
        lab.start_task("task", "opencode", &["-p", repos, "-p", model]).await
    };
    lab.sprag(&["run", "task", "-i", "prompt=Go."])
        .await
        .fails("the param `model` is open; give it with `-p model=VALUE`");
    let bin = lab.install("git", "git");
    lab.set("PATH", bin.display());
    run(&lab, "repos=app", "model=anthropic/m")
        .await
        .fails("`opencode` is not on PATH; run: npm install --global opencode-ai");
    lab.install("opencode", "true");
    run(&lab, "repos=app", "model=anthropic/m")
        .await
        .fails("there is no key for anthropic; run: export ANTHROPIC_API_KEY=...");
    run(&lab, "repos=app", "model=sonnet").await.fails("write it as PROVIDER/MODEL");
    run(&lab, "repos=pap", "model=anthropic/m").await.fails("there is no repository at");
    assert_eq!(lab.sprag(&["runs", "--json"]).await.json()["items"], json!([]));
    lab.sprag(&["pick", "finish"]).await.fails("only an agent can pick");
}

#[tokio::test]
async fn a_runner_that_is_missing_or_cannot_use_its_model_or_key_is_refused_with_the_mend() {
    let mut lab = Lab::new();
    lab.install("git", "git");
    let bin = lab.install("claude-agent-acp", "true");
    lab.set("PATH", bin.display());
    lab.set("ANTHROPIC_API_KEY", "sk-ant-oat01-dummy");
    for (runner, model, words) in [
        ("runner=codex", "model=openai/m", "npm install --global @agentclientprotocol/codex-acp@"),
        ("runner=claude", "model=openai/m", "the runner `claude` cannot speak to openai"),
        ("runner=claude", "model=anthropic/m", "holds a Claude subscription's token"),
    ] {
        let run = ["run", "task", "-p", "repos=app", "-p", runner, "-p", model, "-i", "prompt=Go."];
        lab.sprag(&run).await.fails(words);
    }
}

#[tokio::test]
async fn completions_offer_the_commands_and_every_example_in_the_help_parses() {
    let lab = Lab::new();
    lab.write("sprag.bash", &lab.sprag(&["completions", "bash"]).await.ok());
    let complete = r#". ./sprag.bash; COMP_WORDS=(sprag wa); COMP_CWORD=1; _sprag sprag wa sprag; echo "${COMPREPLY[*]}""#;
    assert_eq!(
        Printed::of(lab.program("bash").args(["-c", complete]).spawn().unwrap()).await.ok(),
        "watch"
    );
    assert!(!lab.data.exists());

    for command in
        ["run", "watch", "logs", "steer", "answer", "status", "runs", "diff", "check", "push"]
    {
        let help = lab.sprag(&[command, "--help"]).await.ok();
        for example in help.split_once("Examples:\n").expect(command).1.lines() {
            let line = example.split(['|', '>']).next().unwrap().replacen(
                "sprag",
                crate::support::SPRAG,
                1,
            );
            // With a URL and no token, a command that parses stops before it does anything.
            let mut shell = lab.program("sh");
            let printed = Printed::of(
                shell.env("SPRAG_URL", "http://127.0.0.1").args(["-c", &line]).spawn().unwrap(),
            )
            .await;
            assert_eq!(printed.code, Some(1), "{example}: {}", printed.err);
        }
    }
    says(lab.sprag(&["--help"]).await.ok(), "Examples:\n  sprag demo");
}

#[tokio::test]
async fn history_prints_a_very_long_line() {
    let lab = Lab::new();
    lab.write(
        "a.yaml",
        "name: a\nentry: [emit: { type: note, text: '{{ \"x\" * 70000 }}' }]\ngate: {}",
    );
    let run = lab.sprag(&["run", "a.yaml", "--detach"]).await.ok();
    says(lab.sprag(&["history", &run]).await.ok(), &"x".repeat(70_000));
    lab.sprag(&["resume", &run, "--limit", "dollars="]).await.fails("bad --limit");
}

#[tokio::test]
async fn a_server_in_the_background_obeys_the_deployment_file_that_is_named() {
    let mut lab = Lab::new();
    lab.set("SPRAG_SECRET_KEY", "hidden");
    let server = lab.server().await;
    lab.write(
        "a.yaml",
        &format!(
            "name: a\nhttp: {{ url: '{}', headers: {{ key: {{ secret: KEY }} }} }}",
            server.uri()
        ),
    );
    lab.write("own.yaml", "secrets: { KEY: ['https://example.invalid/'] }");
    lab.sprag(&["run", "a.yaml", "--config", "own.yaml"]).await.fails("KEY");
    assert!(server.received_requests().await.unwrap().is_empty());
    lab.sprag(&["run", "a.yaml"]).await.ok();
}
