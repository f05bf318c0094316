//! What agents, commands and people put in a transcript.

use serde_json::{Value, json};
use sprag_protocol::transcript::{Body, Event};

use super::{AWAIT_GO, Frame, messages, start_command, touch, transcript, until, watch};
use crate::support::{Lab, eventually, says};

const SECRET: &str = "s3cr3t-0123456789";

/// An ACP agent that sends these updates for its first prompt, and then picks.
fn scripted(updates: &[Value]) -> String {
    let notify = |update| json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } });
    let updates: String = updates.iter().map(|update| format!("{}\n", notify(update))).collect();
    let script = format!(
        r#"while read -r line; do
id=$(printf %s "$line" | sed -n 's/.*"id":\("[^"]*"\|[0-9]*\).*/\1/p')
reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
case $line in
*'"initialize"'*) reply '{{"protocolVersion":1}}';;
*session/new*) reply '{{"sessionId":"s"}}';;
*session/prompt*) {AWAIT_GO}; rm go; cat <<'END'
{updates}END
sprag pick finish -d summary=Done >&2; reply '{{"stopReason":"end_turn"}}';;
esac; done"#
    );
    json!({ "acp": ["sh", "-c", script] }).to_string()
}

#[tokio::test]
async fn an_acp_agents_updates_become_events_with_secrets_masked_and_thinking_never_stored() {
    let mut lab = Lab::new();
    lab.set("SPRAG_SECRET_REGISTRY", SECRET);
    let (_dev, api) = lab.dev(&[]).await;
    let chunk = |kind, text: &str| json!({ "sessionUpdate": kind, "content": { "type": "text", "text": text } });
    let result =
        json!([{ "type": "content", "content": { "type": "text", "text": SECRET.repeat(5000) } }]);
    let runner = scripted(&[
        chunk("agent_thought_chunk", "Pondering."),
        chunk("agent_message_chunk", &format!("It is {}", &SECRET[..4])),
        json!({ "sessionUpdate": "usage_update", "used": 7, "size": 100 }),
        chunk("agent_message_chunk", &SECRET[4..9]),
        chunk("agent_message_chunk", &format!("{}, not s3c", &SECRET[9..])),
        json!({ "sessionUpdate": "tool_call", "toolCallId": "a", "title": "read", "rawInput": {} }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "in_progress", "rawInput": { "path": [SECRET] } }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "failed", "content": result }),
        json!({ "sessionUpdate": "current_mode_update", "currentModeId": "plan" }),
    ]);
    let run = lab.start_task("task", &runner, &["-i", "prompt=Look."]).await.ok();
    let mut socket = watch(&api, &run).await;
    touch(&api, &run, "go").await;
    let mut live = String::new();
    until(&mut socket, |frame| {
        live.extend(matches!(frame, Frame::Live { .. }).then(|| json!(frame).to_string()));
        live.contains("current_mode_update").then_some(())
    })
    .await;
    assert!(live.contains("Pondering.") && !live.contains("s3cr"), "{live:.2000}");

    lab.gate(&run, "review").await;
    let events = transcript(&api, &run).await;
    let turn: Vec<_> = events
        .iter()
        .filter(|event| event.source.agent.is_some())
        .map(|event| json!(event))
        .collect();
    let kinds = turn.iter().map(|event| {
        format!("{} {}", event["role"].as_str().unwrap(), event["kind"].as_str().unwrap())
    });
    assert_eq!(
        kinds.collect::<Vec<_>>().join(", "),
        "user message, assistant message, system progress, assistant tool_call, tool tool_result, system raw, system stop"
    );
    assert_eq!(turn[1]["text"], "It is [secret], not s3c");
    assert_eq!(
        [&turn[3]["input"], &turn[4]["id"], &turn[4]["failed"]],
        [&json!({ "path": ["[secret]"] }), &json!("a"), &json!(true)]
    );
    says(&turn[4]["output"], "[sprag cut ");
    assert_eq!(
        [&turn[0]["state"], &turn[0]["agent"], &turn[0]["attempt"]],
        [&json!("working"), &json!("coder"), &json!(1)]
    );
    assert!(turn.is_sorted_by_key(|event| event["producer_seq"].as_u64()));
    let all = json!(events).to_string();
    assert!(!all.contains("Pondering") && !all.contains("s3cr"));
}

#[tokio::test]
async fn a_commands_output_is_whole_and_masked_across_pauses_and_its_last_words_outlive_a_cancel() {
    let mut lab = Lab::new();
    lab.set("ANTHROPIC_API_KEY", SECRET);
    let (_dev, api) = lab.dev(&[]).await;
    let (start, end) = SECRET.split_at(8);
    let script = format!(
        r"printf 'a {start}'; {AWAIT_GO}; printf '{end} \303'; sleep 0.1; printf '\251 \377\nlast'; touch said; sleep 600"
    );
    let run = start_command(&lab, &script).await;
    eventually("the first words", async || {
        (messages(&transcript(&api, &run).await) == "a ").then_some(())
    })
    .await;
    touch(&api, &run, "go").await;
    let said =
        format!("{}/app/said", api.run(&run).await["workspaces"][0]["path"].as_str().unwrap());
    eventually("the last words", async || std::fs::metadata(&said).ok()).await;
    lab.sprag(&["cancel", &run]).await.ok();
    lab.ended(&run).await;
    let events = transcript(&api, &run).await;
    assert_eq!(messages(&events), "a [secret] é \u{fffd}\nlast");
    assert_eq!(json!(events.last())["reason"], "cancelled");
}

#[tokio::test]
async fn a_flood_of_output_keeps_its_start_and_its_end() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let run =
        start_command(&lab, "echo first; yes 0123456789abcdefghi | head -n 2000000; echo last")
            .await;
    lab.ended(&run).await;
    let text = messages(&transcript(&api, &run).await);
    assert!(text.starts_with("first\n") && text.ends_with("ghi\nlast\n") && text.len() < 9 << 20);
    assert!(text.contains("[sprag cut this output of 40000011 bytes"));
}

#[tokio::test]
async fn interventions_are_recorded_once_with_who_made_them_and_each_attempt_has_its_own_stream() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let run = lab.task("echo working; sleep 600", &[]).await;
    let attempts = async |count| {
        let started = |events: &Vec<Event>| {
            events.iter().filter(|event| messages(&[(*event).clone()]) == "working\n").count()
                == count
        };
        eventually("an attempt", async || Some(transcript(&api, &run).await).filter(started)).await
    };
    attempts(1).await;
    let steer = async |arguments: &[&str]| lab.sprag(&[&["steer", &run], arguments].concat()).await;
    assert_eq!(steer(&["--pause"]).await.ok(), "Applied: the run is paused.");
    says(
        lab.sprag(&["status", &run]).await.ok(),
        &format!("Paused: admin paused it. To go on: sprag resume {}", &run[..8]),
    );
    let ada =
        api.with_token(&lab.sprag(&["token", "create", "ada", "--scope", "steer"]).await.ok());
    ada.post(&format!("/v1/runs/{run}/resume"), json!({})).await.expect(200);
    let events = attempts(2).await;
    let mut streams: Vec<_> = events
        .iter()
        .filter(|event| event.source.agent.is_some())
        .map(|event| (event.source.attempt, &event.source.producer))
        .collect();
    streams.dedup();
    assert!(matches!(streams[..], [(1, first), (2, second)] if first != second), "{streams:?}");

    steer(&["--pause"]).await.ok();
    for _ in 0..2 {
        ada.post(&format!("/v1/runs/{run}/steer"), json!({ "key": "k", "text": "Slower." }))
            .await
            .expect(200);
    }
    assert_eq!(steer(&["--stop"]).await.ok(), "Applied: the turn is stopped.");
    let late = steer(&["Hello?", "--json"]).await;
    assert_eq!((late.code, late.out.trim()), (Some(1), r#"{"outcome":"too_late"}"#));
    for wrong in [&[][..], &["--stop", "why"], &["--interrupt"], &["--stop", "--pause"]] {
        assert_eq!(steer(wrong).await.code, Some(2), "{wrong:?}");
    }
    let logs = lab.sprag(&["logs", &run]).await.ok();
    assert_eq!(
        logs.lines().filter_map(|line| line.strip_prefix("[run] ! ")).collect::<Vec<_>>(),
        [
            "admin paused the run (applied)",
            "ada resumed the run (applied)",
            "admin paused the run (applied)",
            "ada sent a message (queued): Slower.",
            "admin stopped the turn (applied)",
            "ada's message (too late)",
            "admin sent a message (too late): Hello?",
        ]
    );
    let recorded = transcript(&api, &run).await;
    assert_eq!(
        recorded.iter().filter(|event| matches!(event.body, Body::Intervention { .. })).count(),
        7
    );
}
