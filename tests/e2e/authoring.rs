//! Checking, drawing and testing workflows, through the binary.

mod bench;
mod replay;

use serde_json::{Value, json};

use crate::support::{Lab, NOTES, says};

const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../workflows");

fn examples(page: &str) -> Vec<&str> {
    page.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap()).collect()
}

#[tokio::test]
async fn the_tutorial_goes_as_it_says() {
    let (lab, page) = (Lab::new(), include_str!("../../docs/tutorial.md"));
    lab.sprag(&["init", "hello"]).await.ok();
    let read =
        |name: &str| std::fs::read_to_string(lab.write("x", "").with_file_name(name)).unwrap();
    let workflow = read("hello.yaml");
    assert_eq!(examples(page), [workflow.split_once('\n').unwrap().1, &read("hello.test.yaml")]);
    assert_eq!(read("workflow.schema.json").trim_end(), lab.sprag(&["schema"]).await.ok());
    lab.sprag(&["init"]).await.fails("hello.yaml is already there");
    lab.sprag(&["init", "../up"]).await.fails("will not do");

    says(
        lab.sprag(&["graph", "hello.yaml", "--format", "svg"]).await.ok(),
        "data-state=\"review\"",
    );
    says(lab.sprag(&["graph", "hello.yaml"]).await.ok(), "stateDiagram-v2");
    let checked = lab.sprag(&["check", "--strict", "--json", "hello.yaml"]).await.json();
    assert_eq!(checked["proved"].as_array().unwrap().len(), 2);
    assert_eq!(lab.sprag(&["test"]).await.ok().matches("never taken").count(), 3);

    lab.write("hello.yaml", &workflow.replace("on_done: review", "on_done: pushing"));
    let trace = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    lab.sprag(&["check", "hello.yaml"]).await.fails(trace);
    lab.sprag(&["push", "hello.yaml", "-p", "repos=.", "-p", "runner=opencode", "-p", "model=a/b"])
        .await
        .fails(trace);
}

#[tokio::test]
async fn the_server_refuses_a_broken_rule_and_takes_a_workflow_with_warnings() {
    let lab = Lab::new();
    let (_server, api) = lab.dev(&[]).await;
    let ruled = format!("{NOTES}rules: [{{ enter: done, only_after: note, at: open }}]");
    says(api.push("notes", &ruled).await.expect(422), "`open` is answered `close` -> done");
    lab.write("spare.yaml", &format!("{NOTES}  spare: {{}}"));
    for command in ["check", "push"] {
        let printed = lab.sprag(&[command, "spare.yaml"]).await;
        says(&printed.err, "warning: `spare` can never be reached");
        printed.ok();
    }
    lab.sprag(&["check", "--strict", "spare.yaml"]).await.fails("can never be reached");
}

#[tokio::test]
async fn the_shipped_scenarios_pass_and_take_every_transition() {
    let lab = Lab::new();
    let printed = lab.sprag(&["test", "--json", SHIPPED]).await.ok();
    assert_eq!(printed.lines().count(), sprag_chart::shipped::WORKFLOWS.len());
    for line in printed.lines() {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["never_taken"], json!([]));
    }
    let manual = examples(include_str!("../../docs/checking.md"));
    lab.write("manual.test.yaml", manual.iter().find(|one| one.contains("scenarios:")).unwrap());
    says(lab.sprag(&["test"]).await.ok(), "ok    the agent hears");
}

#[tokio::test]
async fn a_scenario_that_fails_says_where_and_why() {
    let lab = Lab::new();
    lab.write("notes.yaml", &NOTES.replace("gate: {}", "gate: {}\n    after: { 2h: done }"));
    for (line, words) in [
        (
            "{ advance: 119m, expect: { status: done } }",
            "notes.test.yaml:4: expect.status is \"done\", but the run has \"active\"",
        ),
        ("{ advance: 2h, expect: { staus: done } }", "did you mean `status`?"),
        ("{ answer: note }", "`text` is required"),
        ("{ answer: close, refused: no }", "it was not refused"),
        ("{ pick: close }", "there is no state with an agent at work"),
        ("{ answer: close, output: { a: 1 } }", "`output` does not go with `answer`"),
        ("{ anser: close }", "anser"),
    ] {
        lab.write(
            "notes.test.yaml",
            &format!("scenarios:\n  - name: one\n    script:\n      - {line}"),
        );
        let printed = lab.sprag(&["test", "notes.yaml"]).await;
        assert_eq!(printed.code, Some(1), "{line}");
        says(printed.out + &printed.err, words);
    }
}

#[tokio::test]
async fn a_scenario_ends_workers_and_many_calls_in_any_order_and_retries() {
    let lab = Lab::new();
    lab.write(
        "calls.yaml",
        "name: calls
steps:
  - { name: work, worker: q }
  - { name: each, for_each: range(20) | list, concurrency: 20, steps: [{ name: get, http: 'https://example.com/' }] }",
    );
    let calls: String =
        (0..20).rev().map(|index| format!("      - done: each.{index}.get\n")).collect();
    let script = "      - { error: work, expect: { status: failed } }\n      - retry: true\n      - done: work\n";
    lab.write("calls.test.yaml", &format!("scenarios:\n  - name: all\n    script:\n{script}{calls}      - expect: {{ status: done }}"));
    says(lab.sprag(&["test"]).await.ok(), "ok    all");
}

#[tokio::test]
async fn simulate_ends_agent_steps_and_asks() {
    let lab = Lab::new();
    lab.write(
        "steps.yaml",
        "name: steps
agents: { a: { runner: opencode } }
workspace: {}
steps:
  - { name: each, for_each: [1, 2], concurrency: 2, steps: [{ name: think, agent: { name: a, prompt: x }, returns: { n: integer } }] }
  - { name: sure, ask: Sure? }
output: '{{ steps.each.output | map(attribute=\"n\") | join }} {{ steps.sure.output.text }}'",
    );
    let lines = r#"{"event": "finish", "at": "each.1.think", "data": {"n": 2}}
{"event": "finish", "data": {"n": 1}}
{"event": "reply", "data": {"text": "yes"}}"#;
    says(lab.feed(&["simulate", "steps.yaml"], lines).await.ok(), r#""output":"12 yes""#);
}

#[tokio::test]
async fn files_read_the_same_however_they_were_saved() {
    let lab = Lab::new();
    let workflow = "name: saved
input: { text: string }
context:
  base: &base { land: no, grüße: 日本語 }
  more: { <<: *base, on: off }
  block: |
    one
    two
  given: '{{ input.text }}'
";
    let expected = json!({
        "base": { "land": "no", "grüße": "日本語" },
        "more": { "land": "no", "grüße": "日本語", "on": "off" },
        "block": "one\ntwo\n",
        "given": "é\nü\n",
    });
    let ways: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r").into(),
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let arguments = ["simulate", "saved.yaml", "-i", "text=@text.txt"];
    for save in ways {
        std::fs::write(lab.write("saved.yaml", ""), save(workflow)).unwrap();
        std::fs::write(lab.write("text.txt", ""), save("é\nü\n")).unwrap();
        assert_eq!(lab.feed(&arguments, "").await.json()["context"], expected);
    }
    std::fs::write(lab.write("text.txt", ""), b"one\ncaf\xe9").unwrap();
    lab.feed(&arguments, "").await.fails("line 2 is not UTF-8 text");
    lab.write("saved.yaml", &workflow.replacen(' ', "\u{a0}", 1));
    lab.feed(&arguments, "").await.fails("line 1 has a no-break space");
}
