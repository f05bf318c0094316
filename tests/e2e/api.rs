//! The HTTP API.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sprag_protocol::{SandboxId, WorkspaceId};
use sprag_service::Tokens;

use crate::support::{Api, Lab, NOTES, Reply};

async fn note(api: &Api, run: &str, visit: u64, text: &str) -> Reply {
    api.answer(run, "open", visit, "note", json!({ "text": text })).await
}

#[tokio::test]
async fn of_fifty_answers_to_one_visit_exactly_one_moves_the_run() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;

    let different =
        join_all((0..50).map(async |n| note(&api, &run, 1, &n.to_string()).await.status)).await;
    let winners: Vec<_> = (0..50).filter(|n| different[*n] == 200).collect();
    assert_eq!((winners.len(), different.iter().filter(|status| **status == 409).count()), (1, 49));
    assert_eq!(
        api.run(&run).await["context"],
        json!({ "count": 1, "last": winners[0].to_string() })
    );

    let same = join_all((0..50).map(async |_| note(&api, &run, 2, "same").await.status)).await;
    assert_eq!(same, [200; 50]);
    let after = api.run(&run).await;
    assert_eq!((&after["seq"], &after["context"]["count"]), (&json!(3), &json!(2)));
}

#[tokio::test]
async fn a_repeated_start_gives_the_same_run() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let start = async |key, title: &str| {
        let body = json!({ "input": { "title": title } }).to_string();
        api.try_send(Method::POST, "/v1/workflows/notes/runs", Some(key), body).await.unwrap()
    };
    let replies = join_all((0..20).map(|_| start("key", "a"))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    assert!(replies.iter().all(|reply| reply.status <= 201 && reply.body == replies[0].body));
    start("key", "b").await.refused(409, "with other input");
    assert_ne!(start("another", "a").await.expect(201)["id"], replies[0].body["id"]);

    api.push("notes", "name: notes").await.expect(200);
    assert_eq!(start("key", "a").await.expect(200), replies[0].body);
}

#[tokio::test]
async fn a_run_keeps_its_definition_when_another_is_pushed() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let first = api.push("notes", NOTES).await.expect(200);
    let old = api.start("notes", json!({})).await;
    assert_ne!(
        api.push("notes", &NOTES.replace("+ 1", "+ 10")).await.expect(200)["hash"],
        first["hash"]
    );
    let new = api.start("notes", json!({})).await;
    assert_eq!(note(&api, &old, 1, "x").await.expect(200)["context"]["count"], 1);
    assert_eq!(note(&api, &new, 1, "x").await.expect(200)["context"]["count"], 10);
}

#[tokio::test]
async fn bad_input_gets_an_error_that_names_the_cause_and_changes_nothing() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let pushed = api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    let before = api.get("/v1/runs").await.expect(200);
    let (runs, huge) = ("/v1/workflows/notes/runs", "x".repeat(3 << 20));

    api.push("notes", "name: notes\nstates: [").await.refused(422, "bad YAML");
    let problem = api
        .push("notes", &NOTES.replace("gate:", "gaet:").replace("close: done", "cloes: dnoe"))
        .await
        .refused(422, "notes.yaml:8:5");
    let messages: Vec<_> = problem["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["message"].as_str().unwrap())
        .collect();
    let expected = [
        "unknown field `gaet`; did you mean `gate`?",
        "unknown event `cloes`; did you mean `close`?",
        "unknown state `dnoe`; did you mean `done`?",
    ];
    assert_eq!(messages, expected);
    api.push("notes", "name: notes\nextends: task")
        .await
        .refused(422, "extends: task\n    with:\n      repos: VALUE");
    api.push("other", NOTES).await.refused(422, "send it to /v1/workflows/notes");
    api.push("notes", &huge).await.refused(413, "limit of 1 MiB");

    api.post(runs, json!({ "input": { "title": 3 } }))
        .await
        .refused(422, "`title` must be a string");
    api.post(runs, json!({ "input": { "titel": "x" } }))
        .await
        .refused(422, "did you mean `title`?");
    api.post(runs, json!({ "inptu": {} })).await.refused(422, "unknown field `inptu`");
    api.post(runs, json!({ "input": { "title": huge } })).await.refused(413, "limit of 1 MiB");
    api.send(Method::POST, runs, "{").await.refused(400, "not JSON");
    api.post("/v1/workflows/nothing/runs", json!({})).await.refused(404, "no workflow `nothing`");

    api.answer(&run, "open", 1, "nite", json!({})).await.refused(422, "did you mean `note`?");
    api.answer(&run, "open", 1, "note", json!({ "text": [] }))
        .await
        .refused(422, "`text` must be a string");
    api.answer(&run, "shut", 1, "close", json!({})).await.refused(404, "unknown open gate `shut`");
    api.answer(&run, "open", 7, "close", json!({})).await.refused(409, "answer visit 1");
    api.post(&format!("/v1/runs/{run}/gates/open"), json!({ "event": "close" }))
        .await
        .refused(422, "missing field `visit`");
    api.get("/v1/runs/zzz").await.refused(404, "no run `zzz`");
    api.get(&format!("/v1/runs/{run}?wait=soon")).await.refused(400, "wait");
    api.get("/v2").await.refused(404, "no route /v2");
    api.send(Method::DELETE, "/v1/runs", "").await.refused(405, "does not take DELETE");

    assert_eq!(api.get("/v1/runs").await.expect(200), before);
    assert_eq!(api.get("/v1/workflows/notes").await.expect(200), pushed);
}

#[tokio::test]
async fn a_poll_returns_once_the_run_moves_or_the_wait_is_over() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("timed", "name: timed\nstates: { a: { after: { 700ms: b } }, b: { type: final } }")
        .await
        .expect(200);
    let run = api.start("timed", json!({})).await;
    assert_eq!(
        api.get(&format!("/v1/runs/{run}?after=1&wait=25")).await.expect(200)["status"],
        "done"
    );
    assert_eq!(api.get(&format!("/v1/runs/{run}?after=2&wait=0.05")).await.expect(200)["seq"], 2);
}

async fn every(api: &Api, path: &str, field: &str) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}?limit=7{after}")).await.expect(200);
        items.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
        let Some(next) = page["next"].as_str() else { return items };
        after = format!("&after={next}");
    }
}

#[tokio::test]
async fn listings_come_in_pages_and_a_prefix_names_a_run() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let mut runs = Vec::new();
    for _ in 0..20 {
        runs.push(api.start("notes", json!({})).await);
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    api.post(&format!("/v1/runs/{}/cancel", &runs[3][..8]), json!({})).await.expect(200);
    assert!(every(&api, "/v1/runs", "id").await.iter().eq(runs.iter().rev()));
    let shared = runs
        .iter()
        .map(|run| &run[..1])
        .find(|first| runs.iter().filter(|run| run.starts_with(first)).count() > 1)
        .unwrap();
    api.get(&format!("/v1/runs/{shared}")).await.refused(409, "more than one run");
    runs.remove(3);
    assert!(every(&api, "/v1/gates", "run").await.iter().eq(&runs));
}

#[tokio::test]
async fn an_answer_from_long_ago_is_still_told_from_a_conflict() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    for visit in 1..=300 {
        note(&api, &run, visit, &visit.to_string()).await.expect(200);
    }
    for visit in [1, 150, 300] {
        assert_eq!(note(&api, &run, visit, &visit.to_string()).await.expect(200)["seq"], 301);
        note(&api, &run, visit, "other").await.refused(409, "another answer");
    }
    assert!(
        every(&api, &format!("/v1/runs/{run}/history"), "seq")
            .await
            .into_iter()
            .eq((1..=301).map(Value::from))
    );
}

#[tokio::test]
async fn a_sandboxs_token_opens_no_gate_and_no_other_run_and_a_repeated_pick_moves_nothing() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let (run, other) = (lab.task("sleep 600", &[]).await, lab.task("sleep 600", &[]).await);
    let view = api.run(&run).await;
    let (turn, workspace) =
        (&view["turns"][0]["id"], WorkspaceId(view["workspaces"][0]["id"].as_u64().unwrap()));
    let key = std::fs::read_to_string(lab.data.join("store/signing-key")).unwrap();
    let token = |key: &str, generation| {
        Tokens::new("", key).for_sandbox(run.parse().unwrap(), SandboxId { workspace, generation })
    };
    let sandbox = api.with_token(&token(&key, 1));

    let (picks, pick) = (
        format!("/v1/runs/{run}/turns/{turn}/picks"),
        json!({ "pick": 1, "event": "ask", "data": { "question": "May I?" } }),
    );
    let receipt = sandbox.post(&picks, pick.clone()).await.expect(200);
    assert_eq!(sandbox.post(&picks, pick.clone()).await.expect(200), receipt);
    let visit =
        api.until(&run, "the clone", |run| run["gates"][0]["commit"].is_string()).await["gates"][0]
            ["visit"]
            .as_u64()
            .unwrap();
    sandbox
        .answer(&run, "working.asking", visit, "reply", json!({ "text": "Yes." }))
        .await
        .refused(403, "a sandbox's token");
    for path in [
        "/v1/runs",
        "/v1/gates",
        "/v1/workflows/task",
        &format!("/v1/runs/{run}"),
        &format!("/v1/runs/{run}/history"),
        &format!("/v1/runs/{run}/diff"),
    ] {
        sandbox.get(path).await.expect(403);
    }
    for path in ["/v1/definitions", "/v1/workflows/task/runs", &format!("/v1/runs/{run}/cancel")] {
        sandbox.post(path, json!({})).await.expect(403);
    }
    sandbox.push("notes", NOTES).await.expect(403);
    sandbox.get(&format!("/v1/runs/{other}/orders")).await.refused(403, "another run");
    sandbox.post(&picks.replace(&run, &other), pick.clone()).await.refused(403, "another run");

    let orders = format!("/v1/runs/{run}/orders");
    sandbox.get(&orders).await.expect(200);
    api.with_token(&token(&key, 2)).get(&orders).await.expect(410);
    api.with_token(&token("another key", 1)).get(&orders).await.expect(401);
    api.with_token(&sandbox.token.replace(&run, &other))
        .get(&format!("/v1/runs/{other}/orders"))
        .await
        .expect(401);
    api.with_token("").get("/v1/runs").await.expect(401);
    api.post(&picks, pick).await.expect(403);
    assert_eq!(api.with_token("").get("/healthz").await.expect(200), "ok");

    api.answer(&run, "working.asking", visit, "reply", json!({ "text": "No." })).await.expect(200);
    assert_eq!(
        sandbox.get(&format!("{picks}/1?wait=5")).await.expect(200)["answer"]["data"]["text"],
        "No."
    );
}

#[tokio::test]
async fn pages_of_runs_and_of_steps_stay_within_what_lambda_can_return() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let large = NOTES.replace("last: null", "last: '{{ \"x\" * 900000 }}'").replace(
        "note: { actions: [",
        "note: { actions: [emit: { type: big, text: '{{ \"x\" * 900000 }}' }, ",
    );
    api.push("notes", &large).await.expect(200);
    let run = api.start("notes", json!({})).await;
    for visit in 1..=8 {
        api.start("notes", json!({})).await;
        note(&api, &run, visit, "x").await.expect(200);
    }
    for path in ["/v1/runs".to_owned(), format!("/v1/runs/{run}/history")] {
        let (mut next, mut count) = (String::new(), 0);
        loop {
            let page = api.get(&format!("{path}{next}")).await.expect(200);
            assert!(page.to_string().len() < 4 << 20, "{path}");
            count += page["items"].as_array().unwrap().len();
            let Some(after) = page["next"].as_str() else { break };
            next = format!("?after={after}");
        }
        assert_eq!(count, 9, "{path}");
    }
}
