//! Moving a run to another definition.

use serde_json::json;

use crate::support::{Lab, NOTES};

#[tokio::test]
async fn a_parked_run_moves_to_a_definition_that_it_fits_and_is_told_of_one_that_it_does_not() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    lab.write("other.yaml", &NOTES.replace("open:", "waiting:"));
    lab.sprag(&["migrate", &run, "other.yaml"])
        .await
        .fails("the run is in `open`, which the new workflow does not have");
    api.push(
        "notes",
        &NOTES
            .replace("+ 1", "+ 10")
            .replace("states:\n", "initial: open\nstates:\n  first: { always: open }\n"),
    )
    .await
    .expect(200);
    lab.sprag(&["migrate", &run]).await.ok();
    api.answer(&run, "open", 1, "close", json!({})).await.refused(409, "answer visit 2");
    assert_eq!(
        api.answer(&run, "open", 2, "note", json!({ "text": "x" })).await.expect(200)["context"]["count"],
        10
    );
}

#[tokio::test]
async fn a_workspace_and_a_timer_that_an_active_state_has_gained_take_effect() {
    let lab = Lab::new();
    let start = async |end: &str| {
        let states = format!("{{ wait: {{ gate: {{}}, on: {{ go: end }} }}, end: {end} }}");
        lab.write("a.yaml", &format!("name: a\nevents: {{ go: {{}} }}\nstates: {states}"));
        lab.sprag(&["run", "a.yaml", "--detach"]).await.ok()
    };
    let (bare, run) = (start("{}").await, start("{ workspace: {} }").await);
    lab.write(
        "a.yaml",
        "name: a
workspace: { repos: { url: app, ref: main } }
events: { go: {} }
on: { workspace.lost: .end }
states:
  wait: { gate: {}, on: { go: end }, after: { 1ms: work } }
  work: { command: [cat, README], on_done: end }
  end: { type: final, output: '{{ event.output.tail }}' }",
    );
    lab.sprag(&["migrate", &bare, "a.yaml"]).await.fails("began with no workspace");
    lab.sprag(&["migrate", &run, "-p", "x=1"]).await.fails("-p needs the workflow's file");
    lab.sprag(&["migrate", &run, "a.yaml"]).await.ok();
    assert_eq!(lab.ended(&run).await["output"], "app");
}
