//! What each of the four agents must do. They are slow to start, so each test is a long story.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Child};

use super::processes::{kill_all_at_home, vacated};
use crate::{
    interactive::Joined,
    steering::{outcome, steer},
    support::{
        Api, Lab, eventually, git,
        model::{KEY, Line, Model},
        says,
    },
};

struct Agent {
    runner: &'static str,
    model: &'static str,
    /// What its model calls `ask` and `finish`.
    menu: [&'static str; 2],
    shell: fn(&str) -> Line,
    /// Where a request says that `thinking` is low, and how.
    thinking: (&'static str, &'static str),
}

const CLAUDE: Agent = Agent {
    runner: "claude",
    model: "anthropic/claude-sonnet-5-5",
    menu: ["mcp__sprag__ask", "mcp__sprag__finish"],
    shell: |command| Line::Call("Bash", json!({ "command": command })),
    thinking: ("/output_config/effort", "low"),
};
const CODEX: Agent = Agent {
    runner: "codex",
    model: "openai/gpt-6.3-astra",
    menu: ["mcp__sprag.ask", "mcp__sprag.finish"],
    shell: |command| Line::Call("exec_command", json!({ "cmd": command })),
    thinking: ("/reasoning/effort", "low"),
};
const GEMINI: Agent = Agent {
    runner: "gemini",
    model: "google/gemini-3.5-flash",
    menu: ["mcp_sprag_ask", "mcp_sprag_finish"],
    shell: |command| Line::Call("run_shell_command", json!({ "command": command })),
    thinking: ("/generationConfig/thinkingConfig/thinkingLevel", "LOW"),
};
const OPENCODE: Agent = Agent {
    runner: "opencode",
    model: "openrouter/openai/gpt-5",
    menu: ["sprag_ask", "sprag_finish"],
    shell: super::shell,
    thinking: ("/reasoning_effort", "low"),
};

/// A run of `task`.
struct Task {
    lab: Lab,
    model: Model,
    api: Api,
    run: String,
    _dev: Child,
}

impl Agent {
    fn ask(&self, question: &str) -> Line {
        Line::Call(self.menu[0], json!({ "question": question }))
    }

    fn finish(&self, summary: &str) -> Line {
        Line::Call(self.menu[1], json!({ "summary": summary }))
    }

    async fn start(&self, script: impl IntoIterator<Item = Line>) -> Task {
        let mut lab = Lab::new();
        let model = Model::serve_as(&mut lab, self.model, script).await;
        let (_dev, api) = lab.dev(&[]).await;
        let name = format!("model={}", self.model);
        let more = ["-p", &name, "-i", "prompt=Write the answer down.", "-i", "thinking=low"];
        let run = lab.start_task("task", self.runner, &more).await.ok();
        Task { lab, model, api, run, _dev }
    }
}

impl Task {
    /// Waits for the gate that shows `words`.
    async fn shows(&self, words: &str) -> Value {
        let shown = |run: &Value| run["gates"][0]["show"].to_string();
        let faulted = |run: &Value| run["gates"][0]["show"]["reason"].is_string();
        let reached = |run: &Value| shown(run).contains(words) || faulted(run);
        let run = self.api.until(&self.run, words, reached).await;
        says(shown(&run), words);
        run
    }

    async fn reply(&self, text: &str) {
        self.lab.sprag(&["answer", &self.run, "reply", "-d", &format!("text={text}")]).await.ok();
    }

    /// Requires the model's request with this index to hold all of `words`.
    async fn heard(&self, index: usize, words: &[&str]) {
        let nth = async || self.model.requests().await.get(index).map(Value::to_string);
        let request = eventually(&format!("request {index}"), nth).await;
        words.iter().for_each(|words| says(&request, words));
    }
}

async fn is_held_steered_paused_and_killed_and_completes_task(agent: Agent) {
    let task = agent
        .start([
            (agent.shell)("echo 42 > answer.txt; env; expr 6000 + 1"),
            agent.ask("First?"),
            agent.ask("Second?"),
            Line::Say("I will wait."),
            (agent.shell)("touch ~/asleep; sleep 600"),
            (agent.shell)("expr 7000 + 1"),
            Line::Stall,
            agent.ask("Third?"),
            agent.ask("Fourth?"),
            agent.finish("It is 42."),
            agent.finish("Still 42."),
        ])
        .await;
    let Task { lab, model, api, run, .. } = &task;

    task.shows("First?").await;
    task.heard(1, &["6001"]).await;
    assert_eq!(steer(api, run, "message", "Mind the units.").await, "queued");
    // Nothing shows when the sandbox has the message, and the answer must not overtake it.
    tokio::time::sleep(Duration::from_secs(1)).await;
    task.reply("Answer one.").await;
    task.heard(2, &["6001", "Answer one.", "Mind the units."]).await;
    assert_eq!(outcome(api, run, "message", "Mind the units.").await, "applied");

    task.shows("Second?").await;
    assert_eq!(outcome(api, run, "interrupt", "Drop everything.").await, "applied");
    task.heard(3, &["Drop everything.", "still waiting for its answer"]).await;
    task.reply("Answer two.").await;
    task.heard(4, &["Notice", "Answer two."]).await;

    let checkouts = api.run(run).await["workspaces"][0]["path"].as_str().unwrap().to_owned();
    let home = Path::new(&checkouts).with_file_name("homes/agent-coder");
    eventually("its sleep", async || home.join("asleep").exists().then_some(())).await;
    assert_eq!(outcome(api, run, "interrupt", "Wake up.").await, "applied");
    task.heard(5, &["Answer two.", "Wake up."]).await;

    task.heard(6, &["7001"]).await;
    assert_eq!(steer(api, run, "pause", "").await, "applied");
    vacated(&home).await;
    assert_eq!(steer(api, run, "message", "Welcome back.").await, "queued");
    api.post(&format!("/v1/runs/{run}/resume"), json!({})).await.expect(200);
    task.heard(7, &["Wake up.", "7001", "Welcome back."]).await;

    task.shows("Third?").await;
    let pause = json!({ "key": "again", "action": "pause" });
    api.post(&format!("/v1/runs/{run}/steer"), pause).await.expect(200);
    task.reply("Answer three.").await;
    vacated(&home).await;
    api.post(&format!("/v1/runs/{run}/resume"), json!({})).await.expect(200);
    task.heard(8, &["Welcome back.", "Answer three."]).await;

    task.shows("Fourth?").await;
    kill_all_at_home(&home).await;
    task.reply("Answer four.").await;
    task.heard(9, &["Write the answer down.", "6001", "Answer three.", "Answer four."]).await;

    task.shows("It is 42.").await;
    lab.sprag(&["answer", run, "request_changes", "-d", "notes=Are you sure?"]).await.ok();
    task.heard(10, &["6001", "Answer four.", "It is 42.", "Are you sure?"]).await;
    task.shows("Still 42.").await;
    lab.sprag(&["answer", run, "approve"]).await.ok();
    let ended = lab.ended(run).await;
    let branch = ended["output"]["branch"].as_str().unwrap();
    assert_eq!(git(&lab.repo, &format!("diff --name-only main {branch}")), "answer.txt");
    let requests = model.requests().await;
    assert_eq!(requests.len(), 11, "steering costs no call of its own");
    assert_eq!(requests[0].pointer(agent.thinking.0), Some(&json!(agent.thinking.1)));
    assert!(!json!(requests).to_string().contains(KEY));
    assert_eq!(ended["usage"]["tokens"], model.tokens().await - 110, "all but the stalled call");
}

async fn reports_a_fault_when_its_model_fails(agent: Agent) {
    let task = agent.start([Line::Fail(400)]).await;
    let reason = &task.shows("its model kept failing").await["gates"][0]["show"]["reason"];
    says(reason, "scripted failure for stand-in-");
    let last = task.model.requests().await.pop().unwrap();
    ["Write the answer down.", "last reply failed"].iter().for_each(|words| says(&last, words));
}

async fn opens_its_own_interface_for_a_person(agent: Agent) {
    let mut lab = Lab::new();
    let model = Model::serve_as(&mut lab, agent.model, [Line::Say("Salutations")]).await;
    let workflow = json!({
        "name": "chat",
        "workspace": { "repos": "app" },
        "agents": { "a": { "runner": agent.runner, "model": agent.model } },
        "steps": [{ "name": "chat", "interactive": { "agent": "a" } }],
    });
    lab.write("chat.json", &workflow.to_string());
    let run = lab.sprag(&["run", "chat.json", "--detach"]).await.ok();
    let mut joined = Joined::to(&lab, &run).await;
    // Nothing that they all show says that typing is no longer lost.
    eventually("a request", async || {
        for keys in ["Ahoy", "\r"] {
            joined.keys.write_all(keys.as_bytes()).await.unwrap();
            joined.watch_for(Duration::from_secs(1)).await;
        }
        json!(model.requests().await).to_string().contains("Ahoy").then_some(())
    })
    .await;
    joined.shows("Salutations").await;
    lab.until(&run, "usage", |run| run["usage"]["tokens"].as_u64() >= Some(110)).await;
}

macro_rules! for_each_agent {
    ($($story:ident),*) => {$(
        mod $story {
            for_each_agent!($story: claude CLAUDE, codex CODEX, gemini GEMINI, opencode OPENCODE);
        }
    )*};
    ($story:ident: $($name:ident $agent:ident),*) => {$(
        #[tokio::test]
        #[ignore = "needs the four agents; run .ci/run agents"]
        async fn $name() {
            super::$story(super::$agent).await;
        }
    )*};
}

for_each_agent!(
    is_held_steered_paused_and_killed_and_completes_task,
    reports_a_fault_when_its_model_fails,
    opens_its_own_interface_for_a_person
);

#[tokio::test]
#[ignore = "needs the four agents; run .ci/run agents"]
async fn claude_changes_nothing_with_read_access_and_sees_nothing_with_none() {
    let mut lab = Lab::new();
    let look = "cd ~/../../repos/app; echo \"saw <$(cat README)> made <$(touch new && echo it)>\"";
    let script = [(CLAUDE.shell)(look), Line::Call(CLAUDE.menu[1], json!({}))];
    let model = Model::serve_as(&mut lab, CLAUDE.model, [script.clone(), script].concat()).await;
    let agent = |access| json!({ "runner": "claude", "model": CLAUDE.model, "access": access });
    let step = |name| json!({ "name": name, "agent": { "name": name, "prompt": "Look." } });
    let workflow = json!({
        "name": "look",
        "workspace": { "repos": "app" },
        "agents": { "reader": agent("read"), "blind": agent("none") },
        "steps": [step("reader"), step("blind")],
    });
    lab.write("look.json", &workflow.to_string());
    lab.sprag(&["run", "look.json"]).await.ok();
    let requests = model.requests().await;
    says(&requests[1], "saw <app> made <>");
    says(&requests[3], "saw <> made <>");
}

/// Longer than any of them waits for a tool unless it is told to.
#[tokio::test]
#[ignore = "takes 12 minutes; run .ci/run agents four::slow"]
async fn slow_a_pick_is_held_for_eleven_minutes() {
    let hold = async |agent: Agent| {
        let task = agent.start([agent.ask("Well?"), agent.finish("Waited.")]).await;
        task.shows("Well?").await;
        tokio::time::sleep(Duration::from_secs(11 * 60)).await;
        let early = task.model.requests().await.len();
        assert_eq!(early, 1, "{} gave up on its call", agent.runner);
        task.reply("At last.").await;
        task.shows("Waited.").await;
        let last = task.model.requests().await[1].to_string();
        assert!(last.contains("At last.") && !last.contains("[sprag] Notice"), "{}", agent.runner);
    };
    futures::future::join_all([CLAUDE, CODEX, GEMINI, OPENCODE].map(hold)).await;
}
