//! Messages, stops and pauses.

use serde_json::{Value, json};

use crate::support::{Api, Lab, eventually, says};

/// Intervenes, and returns what has become of that so far. Doing the same again only asks.
pub async fn steer(api: &Api, run: &str, action: &str, text: &str) -> Value {
    let body = json!({ "key": format!("{action} {text}"), "action": action, "text": text });
    api.post(&format!("/v1/runs/{run}/steer"), body).await.expect(200)["outcome"].clone()
}

/// Intervenes, and waits for what becomes of it.
pub async fn outcome(api: &Api, run: &str, action: &str, text: &str) -> Value {
    let settled = async || Some(steer(api, run, action, text).await).filter(|now| now != "queued");
    eventually(text, settled).await
}

#[tokio::test]
async fn a_program_hears_a_message_only_in_its_prompt_and_can_be_paused_and_stopped() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let run =
        lab.task(r#"cat > "$HOME/p"; sprag pick ask -d question=@"$HOME/p"; sleep 600"#, &[]).await;
    let run = &run;
    lab.gate(run, "working.asking").await;
    for action in ["message", "interrupt"] {
        assert_eq!(outcome(&api, run, action, "Too soon.").await, "unsupported");
    }
    assert_eq!(steer(&api, run, "pause", "").await, "applied");
    lab.sprag(&["answer", run, "reply", "-d", "text=Yes."]).await.ok();
    assert_eq!(steer(&api, run, "message", "Use {{ tabs }}.").await, "queued");
    api.post(&format!("/v1/runs/{run}/resume"), json!({})).await.expect(200);
    let prompt = &lab.gate(run, "working.asking").await["show"]["question"];
    says(prompt, "Use {{ tabs }}.");
    assert!(!prompt.to_string().contains("Too soon."));
    assert_eq!(steer(&api, run, "message", "Use {{ tabs }}.").await, "applied");
    assert_eq!(steer(&api, run, "stop", "").await, "applied");
    says(&lab.gate(run, "review").await["show"]["reason"], "was stopped by");
}

/// Makes one tool call after another until it is cancelled, and finishes with its second prompt.
const BUSY_AGENT: &str = r#"
say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
call() {
    say '"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"tool_call","toolCallId":"c","title":"'$1'","status":"completed"}}'
}
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
    case $line in
    *'"initialize"'*) say '"id":'$id',"result":{"protocolVersion":1}' ;;
    *'"session/new"'*) say '"id":'$id',"result":{"sessionId":"s"}' ;;
    *'"session/cancel"'*) kill $!; say '"id":'$prompt',"result":{"stopReason":"cancelled"}' ;;
    *'"session/prompt"'*)
        [ "$prompt" ] && sprag pick finish -d "summary=$line" >&2
        prompt=$id
        sprag pick ask -d question=Ready? >&2
        for n in $(seq 250); do call $n; sleep 0.5; done & ;;
    esac
done"#;

#[tokio::test]
async fn any_acp_agent_hears_a_message_when_a_tool_call_has_ended() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let runner = json!({ "acp": ["sh", "-c", BUSY_AGENT] }).to_string();
    let run = lab.start_task("task", &runner, &[]).await.ok();
    let run = &run;
    lab.gate(run, "working.asking").await;
    assert_eq!(steer(&api, run, "message", "Use tabs.").await, "queued");
    lab.sprag(&["answer", run, "reply", "-d", "text=Yes."]).await.ok();
    says(&lab.gate(run, "review").await["show"]["summary"], "Use tabs.");
    assert_eq!(steer(&api, run, "message", "Use tabs.").await, "applied");
}
