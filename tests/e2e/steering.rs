//! Messages, stops and pauses, and terminals that wait for a person.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin},
};

use crate::support::{
    Api, Lab, PATIENCE, Printed, SPRAG, eventually,
    model::{Line, Model},
    says,
};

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

/// `sprag attach`, on pipes.
pub struct Joined {
    pub keys: ChildStdin,
    child: Child,
    shown: Vec<u8>,
}

impl Joined {
    pub async fn to(lab: &Lab, run: &str) -> Self {
        lab.until(run, "a terminal", |run| run["workspaces"][0]["interactive"] == true).await;
        let mut child =
            lab.program(SPRAG).args(["attach", run]).stdin(Stdio::piped()).spawn().unwrap();
        Self { keys: child.stdin.take().unwrap(), child, shown: Vec::new() }
    }

    async fn read(&mut self) {
        let screen = self.child.stdout.as_mut().unwrap();
        let length = screen.read_buf(&mut self.shown).await.unwrap();
        assert_ne!(length, 0, "it ended after:\n{}", self.shown.escape_ascii());
    }

    pub async fn watch_for(&mut self, time: Duration) {
        let reading = async {
            loop {
                self.read().await;
            }
        };
        let _ = tokio::time::timeout(time, reading).await;
    }

    pub async fn shows(&mut self, words: &str) {
        while !String::from_utf8_lossy(&self.shown).contains(words) {
            let read = tokio::time::timeout(PATIENCE, self.read()).await;
            assert!(read.is_ok(), "no {words:?} in:\n{}", self.shown.escape_ascii());
        }
    }

    async fn end_with(mut self, keys: &str) -> Printed {
        self.keys.write_all(keys.as_bytes()).await.unwrap();
        Printed::of(self.child).await
    }
}

async fn full_id(lab: &Lab, run: &str) -> String {
    lab.sprag(&["status", run, "--json"]).await.json()["id"].as_str().unwrap().to_owned()
}

async fn start_interactive(lab: &Lab, interactive: Value) -> String {
    let workflow = json!({
        "name": "wait",
        "workspace": { "repos": "app" },
        "agents": { "a": { "access": "read", "model": "scripted/m", "runner": { "command": ["sh", "-c", "touch new || echo $HOME $SCRIPTED_API_KEY; read line"] } } },
        "on": { "workspace.lost": ".done" },
        "states": {
            "open": { "interactive": interactive, "on_done": "done", "on_error": "failed" },
            "done": { "type": "final", "output": "{{ event.output }}" },
            "failed": { "type": "final", "output": "{{ event.reason }}" },
        },
    });
    lab.write("wait.json", &workflow.to_string());
    lab.sprag(&["run", "wait.json", "--detach"]).await.ok()
}

#[tokio::test]
async fn a_program_hears_a_message_only_in_its_prompt_and_can_be_paused_and_stopped() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let run =
        lab.task(r#"cat > "$HOME/p"; sprag pick ask -d question=@"$HOME/p"; sleep 600"#, &[]).await;
    let run = &full_id(&lab, &run).await;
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
    let runner = format!("runner={}", json!({ "acp": ["sh", "-c", BUSY_AGENT] }));
    let params = ["run", "task", "--detach", "-p", "repos=app", "-p", "model=none", "-p", &runner];
    let run = lab.sprag(&[&params[..], &["-i", "prompt=Go."]].concat()).await.ok();
    let run = &full_id(&lab, &run).await;
    lab.gate(run, "working.asking").await;
    assert_eq!(steer(&api, run, "message", "Use tabs.").await, "queued");
    lab.sprag(&["answer", run, "reply", "-d", "text=Yes."]).await.ok();
    says(&lab.gate(run, "review").await["show"]["summary"], "Use tabs.");
    assert_eq!(steer(&api, run, "message", "Use tabs.").await, "applied");
}

#[tokio::test]
async fn a_runner_that_is_missing_or_cannot_use_its_model_or_key_is_refused_with_the_mend() {
    let mut lab = Lab::new();
    let bin = lab.write("bin/keep", "").parent().unwrap().to_owned();
    let install =
        |name, like| std::os::unix::fs::symlink(which::which(like).unwrap(), bin.join(name));
    install("git", "git").unwrap();
    install("claude-agent-acp", "true").unwrap();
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
async fn a_terminal_outlives_its_attachments_and_its_exit_code_is_the_output() {
    let lab = Lab::new();
    let run = start_interactive(&lab, json!({})).await;
    let mut first = Joined::to(&lab, &run).await;
    first.keys.write_all(b"kept=7; echo $((6 * kept))nd\n").await.unwrap();
    first.shows("42nd").await;
    let left = first.end_with("\x1d").await;
    says(&left.err, "Detached.");
    left.ok();

    let apart = lab.sprag(&["attach", &run, "--", "sh", "-c", "echo \"<$kept>\""]).await;
    assert_eq!(apart.ok(), "<>");
    let (mut second, mut third) = (Joined::to(&lab, &run).await, Joined::to(&lab, &run).await);
    second.shows("42nd").await;
    third.shows("42nd").await;
    assert_eq!(second.end_with("exit $kept\n").await.code, Some(7));
    assert_eq!(Printed::of(third.child).await.code, Some(7));
    assert_eq!(lab.ended(&run).await["output"], json!({ "exit_code": 7 }));
}

#[tokio::test]
async fn a_program_that_ends_with_nobody_attached_and_no_api_is_still_noticed() {
    let lab = Lab::new();
    let (mut dev, _) = lab.dev(&[]).await;
    let script = "touch began; until [ -e go ]; do sleep 0.05; done; rm go; exit 3";
    let run = start_interactive(&lab, json!({ "argv": ["sh", "-c", script] })).await;
    let now =
        lab.until(&run, "a terminal", |run| run["workspaces"][0]["interactive"] == true).await;
    let checkout = std::path::Path::new(now["workspaces"][0]["path"].as_str().unwrap()).join("app");
    eventually("its start", async || checkout.join("began").exists().then_some(())).await;
    dev.kill().await.unwrap();
    std::fs::write(checkout.join("go"), "").unwrap();
    eventually("its end", async || (!checkout.join("go").exists()).then_some(())).await;
    let _dev = lab.dev(&[]).await;
    assert_eq!(lab.ended(&run).await["output"], json!({ "exit_code": 3 }));
}

#[tokio::test]
async fn an_agents_terminal_has_its_home_its_access_and_a_stand_in_and_a_missing_program_is_an_error()
 {
    let mut lab = Lab::new();
    let _model = Model::serve(&mut lab, [Line::Say("Hello.")]).await;
    let run = start_interactive(&lab, json!({ "agent": "a" })).await;
    let mut joined = Joined::to(&lab, &run).await;
    joined.shows("/homes/agent-a stand-in-").await;
    joined.end_with("\n").await.ok();
    let run = start_interactive(&lab, json!({ "argv": ["nothing"] })).await;
    says(&lab.ended(&run).await["output"], "`nothing` is not on PATH");
}
