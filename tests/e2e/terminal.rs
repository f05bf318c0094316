//! The command line on a real terminal, in a tmux server of the test's own.

mod panes;

use crate::support::{Lab, Printed, SPRAG, eventually, git, says};

struct Screen<'a>(&'a Lab);

impl<'a> Screen<'a> {
    async fn open(lab: &'a Lab, command: &str) -> Self {
        Self::sized(lab, (200, 200), command).await
    }

    async fn sized(lab: &'a Lab, (width, height): (u16, u16), command: &str) -> Self {
        let screen = Self(lab);
        screen
            .tmux(&[
                "new-session",
                "-d",
                "-x",
                &width.to_string(),
                "-y",
                &height.to_string(),
                &format!("{command}; echo exit=$?; sleep 600"),
            ])
            .await;
        screen
    }

    async fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.program("tmux");
        Printed::of(
            tmux.args(["-u", "-f", "/dev/null", "-S"])
                .arg(self.0.root.join("tmux"))
                .args(arguments)
                .spawn()
                .unwrap(),
        )
        .await
        .ok()
    }

    /// Waits until the last line holds `words`, and returns the screen.
    async fn shows(&self, words: &str) -> String {
        let ends_so = |text: &String| text.lines().last().is_some_and(|line| line.contains(words));
        eventually(words, async || {
            Some(self.tmux(&["capture-pane", "-p", "-J"]).await).filter(ends_so)
        })
        .await
    }

    async fn answer(&self, question: &str, text: &str) -> String {
        let shown = self.shows(question).await;
        self.tmux(&["send-keys", "-l", &format!("{text}\r")]).await;
        eventually("the next line", async || {
            (self.tmux(&["capture-pane", "-p", "-J"]).await.lines().count() > shown.lines().count())
                .then_some(())
        })
        .await;
        shown
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        let _ = std::process::Command::new("tmux")
            .arg("-S")
            .arg(self.0.root.join("tmux"))
            .arg("kill-server")
            .status();
    }
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn run_offers_the_current_repository_and_an_agent_and_never_a_model() {
    let mut lab = Lab::new();
    let bin = lab.install("opencode", "true");
    lab.set("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    let screen = Screen::open(&lab, &format!("cd app; {SPRAG} run task")).await;
    screen.answer(&format!("repos [{}]:", lab.repo.display()), "").await;
    screen.answer("runner [opencode]:", "").await;
    screen.answer("  model:", "").await;
    screen.answer("  model:", "anthropic/some-model").await;
    screen.answer("  prompt:", "Tidy up.").await;
    says(screen.shows("exit=1").await, "export ANTHROPIC_API_KEY=");
}

#[tokio::test]
#[ignore = "needs tmux; run .ci/run terminal"]
async fn a_person_reads_the_diff_sends_the_work_back_and_approves() {
    let lab = Lab::new();
    let run = lab
        .task(
            "printf 'line \\033[2J\\n' >> work.txt; sprag pick finish -d summary=Done",
            &["-i", "branch=work"],
        )
        .await;
    lab.gate(&run, "review").await;
    let screen = Screen::open(&lab, &format!("{SPRAG} watch {run} --plain")).await;
    let question = "Answer (approve, request_changes, diff, later):";
    says(screen.answer(question, "").await, r"+line \u001b[2J");
    screen.answer(question, "aprove").await;
    says(screen.answer(question, "r").await, "did you mean `approve`?");
    screen.answer("  notes:", "One more.").await;
    says(screen.answer(question, "approve").await, "visit 2");
    says(screen.shows("exit=0").await, r#"{"outcome":"approved","branch":"work"}"#);
    assert_eq!(git(&lab.repo, "rev-list --count main..work"), "2");
}
