//! Child runs and pools.

use serde_json::{Value, json};

use crate::support::{Api, Lab, NOTES, eventually};

async fn count(api: &Api, which: &str) -> usize {
    api.get(&format!("/v1/runs?limit=200&{which}")).await.expect(200)["items"]
        .as_array()
        .unwrap()
        .len()
}

#[tokio::test]
async fn a_childs_end_reaches_its_parent_and_cancelling_the_parent_cancels_the_rest() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    lab.write("notes.yaml", NOTES);
    let chart = "
name: parent
steps:
  - { name: first, run: { workflow: notes.yaml } }
  - { name: aside, run: { workflow: notes.yaml, wait: false } }
  - { name: last, run: { workflow: notes.yaml, input: { title: 'after {{ steps.first.output.output }}' } } }
";
    lab.write("parent.yaml", chart);
    let run = lab.sprag(&["run", "parent.yaml", "--detach"]).await.ok();
    let gates = async |wanted| {
        eventually("the children", async || {
            api.get("/v1/gates").await.body["items"]
                .as_array()
                .cloned()
                .filter(|all| all.len() == wanted)
        })
        .await
    };
    let first = gates(1).await[0]["run"].as_str().unwrap().to_owned();
    assert_eq!(
        (&api.run(&first).await["parent"], &api.run(&run).await["children"]),
        (&json!(run), &json!([first]))
    );
    api.answer(&first, "open", 1, "close", json!({})).await.expect(200);
    gates(2).await;
    lab.sprag(&["cancel", &run]).await.ok();
    gates(0).await;
    assert_eq!(
        [
            count(&api, "workflow=notes&status=cancelled").await,
            count(&api, "status=done").await,
            count(&api, "workflow=parent").await
        ],
        [2, 1, 1]
    );
}

#[tokio::test]
async fn a_workflow_that_starts_itself_fails_at_a_depth() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("again", "name: again\nsteps: [{ name: s, run: { workflow: 'pushed:again' } }]")
        .await
        .expect(200);
    lab.sprag(&["run", "again"]).await.fails("only 8 deep");
    assert_eq!(count(&api, "status=failed").await, 9);
}

#[tokio::test]
#[ignore = "takes a minute; run .ci/run faults"]
async fn faults_a_pool_of_a_thousand_children_never_passes_its_cap_though_the_server_is_killed() {
    let lab = Lab::new();
    let (mut dev, mut api) = lab.dev(&[]).await;
    api.push("child", "name: child\nstates: { a: { after: { 20ms: b } }, b: { type: final } }")
        .await
        .expect(200);
    let server =
        lab.write("items.json", &json!({ "items": (0..1000).collect::<Vec<_>>() }).to_string());
    let _source = lab.spawn(&["worker", "source", "--", "cat", server.to_str().unwrap()]);
    let chart = "name: pool\npool: { from: { worker: { queue: source, timeouts: { silence: 2s } } }, concurrency: 7 }\nsteps: [{ name: s, run: { workflow: 'pushed:child' } }]";
    api.push("pool", chart).await.expect(200);
    let run = api.start("pool", json!({})).await;
    for after in (500..=2000).step_by(500) {
        api.until(&run, "progress", |run| run["seq"].as_u64() > Some(after)).await;
        dev.kill().await.unwrap();
        (dev, api) = lab.dev(&[]).await;
    }
    while api.get(&format!("/v1/runs/{run}?after=999999&wait=1")).await.expect(200)["status"]
        == "active"
    {}
    assert_eq!(
        api.run(&run).await["output"],
        json!({ "outcome": "drained", "done": 1000, "failed": 0 })
    );
    let children = lab.sprag(&["runs", "--json", "--limit", "2000"]).await.json()["items"]
        .as_array()
        .unwrap()
        .clone();
    let mut changes: Vec<(String, i32)> = Vec::new();
    for child in children.iter().filter(|child| child["workflow"] == "child") {
        let steps = api
            .get(&format!("/v1/runs/{}/history", child["id"].as_str().unwrap()))
            .await
            .expect(200);
        let time = |step: &Value| {
            step["at"]
                .as_str()
                .unwrap()
                .parse::<sprag_protocol::Time>()
                .unwrap()
                .format("%s%3f")
                .to_string()
        };
        changes.extend([(time(&steps["items"][0]), 1), (time(&steps["items"][1]), -1)]);
    }
    changes.sort();
    let most = changes
        .iter()
        .scan(0, |live, (_, change)| {
            *live += change;
            Some(*live)
        })
        .max();
    assert!(changes.len() == 2000 && (2..=7).contains(&most.unwrap()), "{most:?}");
}
