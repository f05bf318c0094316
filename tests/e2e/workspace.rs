//! A workspace's services, setup and shells, on the local driver.

use serde_json::json;

use crate::support::{
    Lab, eventually, git,
    hosts::{self, REGISTRY_TOKEN},
    says,
};

#[tokio::test]
async fn a_service_is_lent_for_reading_under_its_own_path_and_never_shows_its_secret() {
    let mut lab = Lab::new();
    let hosts = hosts::serve(&lab).await;
    let fetch = r#"ask() { printf '%s HTTP/1.0\r\n\r\n' "$1" | bash -c 'exec 3<>/dev/tcp/$0; cat >&3; cat <&3' "$(echo $R | cut -d/ -f3 | tr : /)"; }
        at=/${R#*//*/}; "#;
    let chart = json!({
        "name": "lent", "on": { "workspace.lost": {} },
        "workspace": {
            "services": { "packages": { "url": format!("{}/registry", hosts.uri()), "secret": "my-registry" } },
            "env": { "R": "{{ workspace.services.packages.url }}" },
            "setup": { "shell": format!("{fetch} ask \"GET $at/tool.sh\" | sed -n '/^#!/,$p' > $SPRAG_TOOLS/bin/tool; chmod +x $SPRAG_TOOLS/bin/tool") },
        },
        "command": { "shell": format!(
            "{fetch} tool; touch $SPRAG_TOOLS/x; env; for call in \"GET $at/index\" \"PUT $at/index\" \"GET $at/../admin\" \"GET $at/%2e%2e%2fadmin\"; do ask \"$call\"; done"
        ) },
    });
    lab.write("lent.json", &chart.to_string());
    lab.sprag(&["run", "lent.json"]).await.fails("export SPRAG_SECRET_MY_REGISTRY=");
    lab.set("SPRAG_SECRET_MY_REGISTRY", REGISTRY_TOKEN);
    let output = lab.sprag(&["run", "lent.json"]).await.json();
    let tail = output["tail"].as_str().unwrap();
    assert!(
        tail.starts_with("42\n") && !tail.contains(REGISTRY_TOKEN) && !tail.contains(&hosts.uri()),
        "{tail}"
    );
    ["Permission denied", "/packages/tool.sh", "this service is for reading"]
        .iter()
        .for_each(|words| says(tail, words));
    assert_eq!(tail.matches("that path leaves the service").count(), 2);
}

#[tokio::test]
async fn a_shell_is_confined_and_what_it_commits_comes_up_for_review() {
    let lab = Lab::new();
    let secret = lab.write("secret", "mine").display().to_string();
    let run = lab.task("echo done > work.txt; sprag pick finish -d summary=Done", &[]).await;
    let before = lab.gate(&run, "review").await;
    let printed = lab
        .feed(
            &["attach", &run],
            &format!("cat {secret}\necho more >> work.txt; git commit -qam More\nexit 3\n"),
        )
        .await;
    assert_eq!(printed.code, Some(3), "{printed:?}");
    says(printed.out, "Permission denied");
    lab.until(&run, "a new visit", |run| run["gates"][0]["visit"] != before["visit"]).await;
    says(lab.sprag(&["diff", &run]).await.ok(), "+more");
    lab.sprag(&["attach", &run, "--", "nothing"]).await.fails("`nothing` is not on PATH");
}

const HOSTILE: [&str; 3] = ["\"; rm -rf . #", "../x", "{{ 7*7 }}"];

#[tokio::test]
async fn item_text_reaches_commands_and_prompts_as_text_and_git_steps_do_as_they_say() {
    let lab = Lab::new();
    let chart = r#"
name: each
input: { items: list }
agents: { a: { runner: { command: [sh, -c, 'sprag pick finish -d heard="$(head -n 1)"'] } } }
workspace: { repos: app, branch: work }
steps:
  - { name: clean, commit: Nothing }
  - name: all
    for_each: "{{ input.items }}"
    steps:
      - { name: say, command: [printf, '%s', "{{ loop.item }}"] }
      - { name: ask, agent: { name: a, prompt: "{{ steps.say.output.tail }}" }, returns: { heard: string } }
  - { name: side, worktree: { name: side } }
  - { name: edit, command: { shell: echo x > side.txt, cwd: "{{ steps.side.output.path }}" } }
  - { name: save, commit: { message: "{{ input.items[0] }}", cwd: "{{ steps.side.output.path }}" } }
  - { name: merge, command: [git, merge, "{{ steps.save.output.sha }}"] }
  - { name: sync, sync: {} }
  - { name: push, push: { commit: "{{ workspace.head }}" } }
output: "{{ [steps.clean.output.sha, steps.all.output | map(attribute='heard') | list, steps.sync.output.outcome] }}"
"#;
    lab.write("each.yaml", chart);
    let output =
        lab.sprag(&["run", "each.yaml", "-i", &format!("items={}", json!(HOSTILE))]).await.json();
    assert_eq!(output, json!([null, HOSTILE, "current"]));
    assert_eq!(git(&lab.repo, "log -1 --format=%s work"), HOSTILE[0]);
    eventually("no volume", async || {
        lab.data.join("workspaces").read_dir().unwrap().next().is_none().then_some(())
    })
    .await;
}
