//! The two-pane view. `SPRAG_UPDATE=1` writes the snapshots beside this file anew.

use std::time::Duration;

use serde_json::json;

use super::Screen;
use crate::support::{Lab, PATIENCE, SPRAG, git, says};

const RELEASE: &str = r#"
name: release
workspace: { repos: { app: app } }
steps:
  - { name: build, command: [sh, build.sh] }
  - name: checks
    parallel:
      - { name: lint, command: [echo, No findings.] }
      - { name: test, command: [sh, test.sh] }
  - { name: confirm, ask: "Ship it?" }
  - { name: ship, command: { shell: "echo 'No route to the registry'; exit 3" } }
"#;

/// Clears the screen, leaves the alternate one, sets the title and the clipboard, and reorders text.
const BUILD: &str = r"seq -f 'Compiled part %g' 300
printf 'Escapes: \033[2J\033[?1049l\033]2;owned\007\033]52;c;eA==\007\302\233H\342\200\256\rback\n'
printf 'Wide:\t漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字 and a line that is long enough to wrap\n'
until [ -e built ]; do sleep 0.02; done";

/// Gives every length of time one spelling, in the same columns.
fn timeless(screen: &str) -> String {
    let mut text = String::new();
    for word in screen.split_inclusive([' ', '\n', ',', ':']) {
        let bare = word.trim_end_matches([' ', '\n', ',', ':']);
        let is_time = bare.starts_with(char::is_numeric)
            && bare.ends_with('s')
            && bare.chars().all(|one| one.is_numeric() || ".ms".contains(one));
        if !is_time {
            text += word;
            continue;
        } else if text.ends_with("   ") {
            text += &" ".repeat(bare.len());
            text.truncate(text.len() - 4);
        }
        text += &format!("0.0s{}", &word[bare.len()..]);
    }
    text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

impl Screen<'_> {
    async fn until(&self, what: &str, reached: impl Fn(&str) -> bool) -> String {
        let began = std::time::Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]).await;
            if reached(&screen) {
                return screen;
            }
            assert!(began.elapsed() < PATIENCE, "expected:\n{what}\nbut it shows:\n{screen}");
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }

    async fn has(&self, words: &str) -> String {
        self.until(words, |screen| screen.contains(words)).await
    }

    async fn press(&self, keys: &str) {
        self.tmux(&[&["send-keys"][..], &keys.split(' ').collect::<Vec<_>>()].concat()).await;
    }

    async fn reply(&self, question: &str, text: &str) {
        self.shows(question).await;
        self.tmux(&["send-keys", "-l", &format!("{text}\r")]).await;
    }

    /// Waits for `words`, and then for the screen to be its snapshot, bar times and `ids`.
    async fn is(&self, name: &str, words: &str, ids: &[&str]) {
        let file = format!("{}/../tests/e2e/terminal/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let plain = |screen: &str| {
            ids.iter().fold(timeless(screen), |text, id| text.replace(id, &"x".repeat(id.len())))
        };
        self.has(words).await;
        if std::env::var_os("SPRAG_UPDATE").is_some() {
            tokio::time::sleep(Duration::from_secs(5)).await;
            std::fs::write(&file, plain(&self.has(words).await)).unwrap();
        }
        let snapshot = std::fs::read_to_string(file).unwrap();
        self.until(&snapshot, |screen| plain(screen) == snapshot).await;
    }
}

async fn a_release_is_watched(size: (u16, u16)) {
    let lab = Lab::new();
    lab.write("release.yaml", RELEASE);
    lab.write("app/build.sh", BUILD);
    lab.write("app/test.sh", "echo '41 of 42 tests'; until [ -e tested ]; do sleep 0.02; done");
    for arguments in ["add .", "commit -qm Scripts"] {
        git(&lab.repo, arguments);
    }
    let (_dev, api) = lab.dev(&[]).await;
    let run = lab.sprag(&["run", "release.yaml", "--detach"]).await.ok();
    let ids = [&run[..8], &git(&lab.repo, "rev-parse HEAD")[..12]];
    let screen = Screen::sized(&lab, size, &format!("{SPRAG} watch")).await;
    let is =
        async |name, words| screen.is(&format!("{name}-{}x{}", size.0, size.1), words, &ids).await;
    screen.has("enough to wrap").await;

    let workspace = api.run(&run).await["workspaces"][0].clone();
    let custodian = api.with_token(&lab.sandbox_token(&api, &run, 1).await);
    let spent = json!({ "news": { "spent": { "tokens": 52_000, "dollars": 0.42 } } });
    custodian.post(&format!("/v1/runs/{run}/reports"), spent).await.expect(200);
    is("live", "$0.42").await;
    let state = screen.tmux(&["display-message", "-p", "#{alternate_on} #{pane_title}"]).await;
    assert!(state.starts_with("1 ") && !state.contains("owned"), "{state}");

    let touch = |name| {
        std::fs::write(format!("{}/app/{name}", workspace["path"].as_str().unwrap()), "").unwrap()
    };
    touch("built");
    is("parallel", "1 running").await;
    touch("tested");
    screen.has("Gate confirm waits").await;
    screen.press("Down Home").await;
    is("replay", "Compiled part 1\n").await;
    screen.press("f").await;
    screen.has("── checks.").await;
    screen.press("Down Down Down Down Down a").await;
    is("gate", "Answer (").await;
    screen.press("Escape").await;
    screen.shows("a answer").await;
    lab.sprag(&["answer", &run, "reply", "-d", "text=yes"]).await.ok();
    screen.has("ended as failed").await;
    screen.press("Down").await;
    screen.has("No route to the registry").await;
    screen.press("q").await;
    says(screen.shows("exit=1").await, "The run failed: step `ship` failed");
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn a_run_is_watched_at_80_by_24() {
    a_release_is_watched((80, 24)).await;
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn a_run_is_watched_at_200_by_50() {
    a_release_is_watched((200, 50)).await;
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn keys_steer_pause_stop_read_the_diff_attach_and_answer() {
    let lab = Lab::new();
    let script = r"printf 'line \033[2J\n' >> work.txt; echo Working.; grep -q 'One more' || sleep 600; sprag pick finish -d summary=Done";
    let params =
        json!({ "repos": "app", "model": "none", "runner": { "command": ["sh", "-ec", script] } });
    lab.write(
        "mine.json",
        &json!({ "name": "mine", "extends": "task", "with": params }).to_string(),
    );
    let command = format!("{SPRAG} run mine.json -i prompt=Go. -i branch=work");
    let screen = Screen::sized(&lab, (80, 24), &command).await;
    screen.has("| Working.").await;
    screen.press("p").await;
    screen.has("Paused: admin paused it. To go on: sprag resume").await;
    screen.press("s").await;
    screen.reply("Tell the agent:", "Be brief.").await;
    screen.has("admin sent a message (queued): Be brief.").await;
    screen.press("p").await;
    screen.has("admin resumed the run").await;
    screen.press("x").await;
    screen.reply("Stop this turn?", "yes").await;
    screen.has("Gate review waits").await;

    screen.press("d").await;
    screen.has("Esc close").await;
    screen.press("End").await;
    screen.has(r"+line \u001b[2J").await;
    screen.press("q t").await;
    screen.until("a shell", |screen| screen.ends_with(['$', '#'])).await;
    screen.tmux(&["send-keys", "-l", "echo by-hand > note.txt; exit\r"]).await;
    screen.has("Gate review waits").await;
    for (width, height) in [("1", "1"), ("12", "4"), ("80", "24")] {
        screen.tmux(&["resize-window", "-x", width, "-y", height]).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    screen.press("a Enter").await;
    screen.reply("Answer (approve, request_changes):", "aprove").await;
    screen.has("did you mean `approve`?").await;
    screen.reply("Answer (", "r").await;
    screen.reply("notes:", "One more.").await;
    screen.has("summary: Done").await;
    screen.press("a").await;
    screen.reply("Answer (", "approve").await;
    says(screen.shows("exit=0").await, r#"{"outcome":"approved","branch":"work"}"#);
    assert_eq!(git(&lab.repo, "show work:note.txt"), "by-hand");
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn an_answer_is_dropped_when_its_gate_moves_on_and_cancelling_takes_a_yes() {
    let lab = Lab::new();
    lab.write("notes.yaml", crate::support::NOTES);
    let run = lab.sprag(&["run", "notes.yaml", "--detach"]).await.ok();
    let screen = Screen::sized(&lab, (80, 24), &format!("{SPRAG} watch")).await;
    screen.has("Gate open waits").await;
    screen.press("a close").await;
    screen.shows("Answer (note, close): close").await;
    lab.sprag(&["answer", &run, "note", "-d", "text=x"]).await.ok();
    screen.has("The gate has moved on, so nothing was sent.").await;
    screen.press("Enter c").await;
    screen.reply("Cancel the run?", "no").await;
    screen.shows("c cancel").await;
    assert_eq!(lab.sprag(&["status", &run, "--json"]).await.json()["seq"], 2);
    screen.press("c").await;
    screen.reply("Cancel the run?", "yes").await;
    screen.has("The run has ended as cancelled.").await;
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn the_view_gets_every_key_after_run_has_asked_a_question() {
    let lab = Lab::new();
    lab.write(
        "a.yaml",
        "name: a\ninput: { title: string }\nsteps: [{ name: confirm, ask: 'Ship it?' }]",
    );
    let screen = Screen::sized(&lab, (80, 24), &format!("{SPRAG} run a.yaml")).await;
    screen.reply("title:", "First").await;
    screen.has("Ship it?").await;
    screen.press("q").await;
    screen.has("The run goes on.").await;
}
