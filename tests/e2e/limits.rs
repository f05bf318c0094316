//! Limits on spending and on runs at once, and moving a run to a newer definition.

use futures::future::join_all;
use serde_json::{Value, json};
use wiremock::{Mock, ResponseTemplate, matchers};

use crate::support::{Api, Lab, NOTES, eventually, says};

/// An agent that calls its model for ever, through `$URL` with `$KEY`.
const SPENDER: &str = r#"
hostport=${URL#http://}; path=/${hostport#*/}$CALL; hostport=${hostport%%/*}
while :; do
    exec 3<>"/dev/tcp/${hostport/://}"
    printf 'POST %s HTTP/1.0\r\nx-api-key: %s\r\ncontent-length: 13\r\n\r\n{"model":"m"}' "$path" "$KEY" >&3
    cat <&3 >/dev/null
done"#;

fn spender(provider: &str, stem: &str, call: &str, limits: Value) -> String {
    let script = format!("URL=${stem}_BASE_URL KEY=${stem}_API_KEY CALL={call}{SPENDER}");
    json!({
        "name": "spender", "limits": limits, "workspace": {},
        "agents": { "a": { "runner": { "command": ["bash", "-c", script] }, "model": format!("{provider}/m") } },
        "steps": [{ "name": "s", "agent": { "name": "a", "prompt": "Go." } }],
    }).to_string()
}

async fn paused(lab: &Lab, run: &str) -> Value {
    eventually("the pause", async || {
        Some(lab.sprag(&["status", run, "--json"]).await.json())
            .filter(|run| run["status"] == "paused" && run["workspaces"][0]["awake"] == false)
    })
    .await
}

#[tokio::test]
async fn a_model_that_never_stops_is_cut_off_within_one_call_in_every_format() {
    let formats = [
        (
            "anthropic",
            "ANTHROPIC",
            "/v1/messages",
            json!({ "usage": { "input_tokens": 900, "output_tokens": 100 } }),
        ),
        (
            "openai",
            "OPENAI",
            "/chat/completions",
            json!({ "usage": { "prompt_tokens": 900, "completion_tokens": 100 } }),
        ),
        (
            "google",
            "GEMINI",
            "/v1beta/models/m:generateContent",
            json!({ "usageMetadata": { "promptTokenCount": 900, "candidatesTokenCount": 100 } }),
        ),
    ];
    for ((provider, stem, call, usage), streamed) in
        formats.iter().flat_map(|format| [(format, false), (format, true)])
    {
        let mut lab = Lab::new();
        let model = lab.server().await;
        let (body, media) = if streamed {
            (format!("data: {usage}\n\n"), "text/event-stream")
        } else {
            (usage.to_string(), "application/json")
        };
        Mock::given(matchers::any())
            .respond_with(ResponseTemplate::new(200).set_body_raw(body, media))
            .mount(&model)
            .await;
        lab.set(&format!("{stem}_BASE_URL"), model.uri());
        lab.set(&format!("{stem}_API_KEY"), "key");
        lab.write("spender.json", &spender(provider, stem, call, json!({ "tokens": 4500 })));
        let run = lab.sprag(&["run", "spender.json", "--detach"]).await.ok();
        let stopped = paused(&lab, &run).await;
        says(&stopped["paused"], "limit of 4500 tokens");
        assert_eq!(
            (model.received_requests().await.unwrap().len(), &stopped["usage"]["unpriced_tokens"]),
            (5, &json!(5000))
        );
        lab.sprag(&["resume", &run]).await.fails("--limit tokens=10000");
        lab.sprag(&["resume", &run, "--limit", "tokens=7000"]).await.ok();
        assert_eq!(
            (
                paused(&lab, &run).await["usage"]["tokens"].as_u64(),
                model.received_requests().await.unwrap().len()
            ),
            (Some(7000), 7)
        );
    }
}

#[tokio::test]
async fn dollars_are_capped_for_a_run_and_for_its_workflows_day() {
    let mut lab = Lab::new();
    let model = lab.server().await;
    let dollar = ResponseTemplate::new(200)
        .set_body_json(json!({ "usage": { "prompt_tokens": 1000, "completion_tokens": 0 } }));
    Mock::given(matchers::any()).respond_with(dollar).mount(&model).await;
    lab.set("OPENAI_BASE_URL", model.uri());
    lab.set("OPENAI_API_KEY", "key");
    lab.write("sprag.yaml", "prices: { openai/m: { input: 1000, output: 0 } }");
    let (_dev, api) = lab.dev(&[]).await;
    api.push(
        "spender",
        &spender("openai", "OPENAI", "/responses", json!({ "dollars": 3, "dollars_per_day": 5 })),
    )
    .await
    .expect(200);
    for (limit, dollars) in [("limit of 3 dollars;", 3.0), ("limit of 5 dollars per day", 2.0)] {
        let stopped = paused(&lab, &api.start("spender", json!({})).await).await;
        says(&stopped["paused"], limit);
        assert_eq!(stopped["usage"]["dollars"], dollars);
    }
}

#[tokio::test]
async fn turns_are_capped() {
    let lab = Lab::new();
    let chart = "
name: again
limits: { turns: 2 }
workspace: {}
agents: { a: { runner: { command: [sprag, pick, finish] } } }
while: loop.iteration < 3
steps: [{ name: s, agent: { name: a, prompt: Go. } }]
";
    lab.write("again.yaml", chart);
    let run = lab.sprag(&["run", "again.yaml", "--detach"]).await.ok();
    says(&paused(&lab, &run).await["paused"], "limit of 2 turns");
    lab.sprag(&["resume", &run, "--limit", "turns=3"]).await.ok();
    assert_eq!(lab.ended(&run).await["output"], json!({ "iterations": 3 }));
}

/// When a run was started, was given its slot and ended, in milliseconds.
async fn span(api: &Api, run: &str) -> [i64; 3] {
    let steps = api.get(&format!("/v1/runs/{run}/history?limit=200")).await.expect(200)["items"]
        .as_array()
        .unwrap()
        .clone();
    ["start", "admit", "timer"].map(|kind| {
        let step = steps.iter().find(|step| step["input"].get(kind).is_some()).unwrap();
        step["at"].as_str().unwrap().parse::<sprag_protocol::Time>().unwrap().timestamp_millis()
    })
}

#[tokio::test]
async fn of_two_hundred_starts_at_once_only_five_are_ever_active_though_the_server_is_killed() {
    let lab = Lab::new();
    let (mut dev, mut api) = lab.dev(&[]).await;
    api.push("capped", "name: capped\nlimits: { concurrent_runs: 5 }\nstates: { a: { after: { 100ms: b } }, b: { type: final } }").await.expect(200);
    let runs = join_all((0..200).map(|_| api.start("capped", json!({})))).await;
    let count = async |api: &Api, status| {
        api.get(&format!("/v1/runs?limit=200&status={status}")).await.expect(200)["items"]
            .as_array()
            .unwrap()
            .len()
    };
    for done in [40, 90, 140, 200] {
        eventually("progress", async || (count(&api, "done").await >= done).then_some(())).await;
        dev.kill().await.unwrap();
        (dev, api) = lab.dev(&[]).await;
    }
    let spans = join_all(runs.iter().map(|run| span(&api, run))).await;
    for [_, admitted, ended] in &spans {
        assert!(spans.iter().filter(|[_, from, to]| (from..to).contains(&admitted)).count() <= 5);
        assert!(ended - admitted >= 100, "time in the queue counts towards no timer");
    }
}

#[tokio::test]
async fn queued_runs_go_in_order_and_a_cancelled_one_leaves_the_line() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", &format!("{NOTES}limits: {{ concurrent_runs: 1 }}")).await.expect(200);
    let mut runs = Vec::new();
    for _ in 0..4 {
        runs.push(api.start("notes", json!({})).await);
    }
    let statuses =
        async || join_all(runs.iter().map(async |run| api.run(run).await["status"].clone())).await;
    assert_eq!(statuses().await, ["active", "queued", "queued", "queued"]);
    assert_eq!(api.run(&runs[1]).await["gates"], json!([]));
    lab.sprag(&["cancel", &runs[1]]).await.ok();
    lab.sprag(&["answer", &runs[0], "close"]).await.ok();
    api.until(&runs[2], "its slot", |run| run["status"] == "active").await;
    assert_eq!(statuses().await, ["done", "cancelled", "active", "queued"]);
}
