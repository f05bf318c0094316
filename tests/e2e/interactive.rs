//! Terminals that wait for a person.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin},
};

use crate::support::{
    Lab, PATIENCE, Printed, SPRAG, eventually,
    model::{Line, Model},
    says,
};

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
