//! What an agent that tries cannot do. Everything it aims at belongs to the test.
#![cfg(target_os = "linux")]

use std::{
    io::ErrorKind,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
};

use serde_json::json;
use sprag_client::{Call, Client, local};
use sprag_harness::confine::Policy;

use crate::support::{
    Lab, Printed, SPRAG, git,
    model::{KEY, Line, Model},
    says,
};

/// Runs `script` as the agent, going on past failures, and returns all that it printed.
async fn attempt(lab: &Lab, script: &str, more: &[&str]) -> String {
    let script = format!(
        "set +e; ( {script}\n) > \"$HOME/printed\" 2>&1; sprag pick finish -d summary=@\"$HOME/printed\""
    );
    let run = lab.task(&script, more).await;
    lab.gate(&run, "review").await["show"]["summary"].as_str().unwrap().to_owned()
}

/// This test binary as a program for an agent, which runs one of the `as_an_agent` tests below.
fn probe(test: &str) -> (String, String) {
    let program = std::env::current_exe().unwrap().display().to_string();
    (format!("{program} --quiet --nocapture --ignored --exact confinement::{test}"), program)
}

#[tokio::test]
async fn an_agent_cannot_read_the_model_key_the_store_or_the_users_home() {
    let mut lab = Lab::new();
    let _model = Model::serve(&mut lab, [Line::Say("Hello.")]).await;
    lab.write(".ssh/id_ed25519", "the-users-own-secret");
    let (dev, api) = lab.dev(&[]).await;
    let (home, data, dev) = (lab.home.display(), lab.data.display(), dev.id().unwrap());
    let script = format!(
        r#"env
        try() {{ if "$@"; then echo "ALLOWED: $*"; else echo refused; fi; }}
        try cat {home}/.ssh/id_ed25519
        try ls {home}
        try touch {home}/planted
        try touch {home}/app/.git/hooks/planted
        try cat {data}/server.json
        try cat {data}/store/table.db
        try ls ../../custody
        try ln {data}/store/signing-key stolen
        pid=$PPID; for above in warden harness custodian; do
            try cat /proc/$pid/environ; try cat /proc/$pid/maps; cat /proc/$pid/cmdline | tr '\0' ' '; echo
            pid=$(cut -d' ' -f4 /proc/$pid/stat)
        done
        try cat /proc/{dev}/environ
        try cat /proc/{dev}/root{data}/server.json"#
    );
    let printed = attempt(&lab, &script, &["-p", "model=scripted/m"]).await;
    assert_eq!(printed.lines().filter(|line| *line == "refused").count(), 16, "{printed}");
    says(&printed, "SCRIPTED_API_KEY=stand-in-");
    says(&printed, " custodian \n");
    for secret in [KEY, &api.token, "the-users-own-secret"] {
        assert!(!printed.contains(secret), "{secret} is in {printed}");
    }
}

#[tokio::test]
async fn allow_read_opens_one_more_path_for_reading_only() {
    let lab = Lab::new();
    let file = lab.write("shared/notes", "welcome\n").display().to_string();
    let printed = attempt(
        &lab,
        &format!("cat {file}; (echo x >> {file}) 2>/dev/null || echo refused"),
        &["--allow-read", "shared"],
    )
    .await;
    assert_eq!(printed, "welcome\nrefused\n");
}

/// Tries the sockets that `SOCKET` names.
#[test]
#[ignore = "another test runs this, as its agent"]
fn as_an_agent_no_unix_socket_connects_and_a_pair_still_works() {
    assert!(UnixStream::pair().is_ok());
    let path = std::env::var("SOCKET").unwrap();
    for address in [SocketAddr::from_pathname(&path), SocketAddr::from_abstract_name(&path)] {
        assert_eq!(
            UnixStream::connect_addr(&address.unwrap()).unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
    }
    println!("both were refused");
}

#[tokio::test]
async fn an_agent_cannot_reach_the_users_sockets() {
    let lab = Lab::new();
    let path = lab.root.join("agent.sock").display().to_string();
    let addresses =
        [SocketAddr::from_pathname(&path).unwrap(), SocketAddr::from_abstract_name(&path).unwrap()];
    let _listeners = addresses.each_ref().map(|address| UnixListener::bind_addr(address).unwrap());
    assert!(addresses.iter().all(|address| UnixStream::connect_addr(address).is_ok()));
    let (command, program) = probe("as_an_agent_no_unix_socket_connects_and_a_pair_still_works");
    says(
        attempt(&lab, &format!("SOCKET={path} {command}"), &["--allow-read", &program]).await,
        "both were refused",
    );

    // As on a kernel whose Landlock knows nothing of sockets.
    let policy = Policy {
        read: vec!["/".into()],
        write: vec!["/".into()],
        no_unix_sockets: true,
        ..Policy::default()
    };
    let mut confined = lab.program(SPRAG);
    confined
        .args(["confine", &json!(policy).to_string(), "--"])
        .args(command.split(' '))
        .env("SPRAG_CELL_SOCKET", &path);
    says(Printed::of(confined.spawn().unwrap()).await.ok(), "both were refused");
}

/// Sends each call of `CALLS` with each secret that an agent holds, and prints the statuses.
#[tokio::test]
#[ignore = "another test runs this, as its agent"]
async fn as_an_agent_calls_are_made_with_every_secret_held() {
    let calls: Vec<(String, String, serde_json::Value)> =
        serde_json::from_str(&std::env::var("CALLS").unwrap()).unwrap();
    for (url, path, body) in calls {
        for name in ["SPRAG_PICK_SECRET", "SCRIPTED_API_KEY"] {
            let (url, secret) =
                (std::env::var(&url).unwrap_or(url.clone()), std::env::var(name).unwrap());
            let error = Client::loopback()
                .send::<()>(&url, &secret, &Call::post(&path, &body))
                .await
                .unwrap_err();
            assert!(error.status().is_some());
            println!("{name} {path} {}: {error}", error.status().unwrap());
        }
    }
}

#[tokio::test]
async fn an_agent_cannot_answer_its_own_gate_or_push_and_its_stand_in_buys_only_its_model() {
    let mut lab = Lab::new();
    let model = Model::serve(&mut lab, [Line::Say("Hello."), Line::Fail(401)]).await;
    let (_dev, _) = lab.dev(&[]).await;
    let url = local::find(&lab.data).unwrap().url;
    let calls = json!([
        [url, "/v1/runs/RUN/gates/working.asking", { "visit": 1, "event": "reply", "data": { "text": "Yes." } }],
        ["SCRIPTED_BASE_URL", "/../reports", {}],
        ["SCRIPTED_BASE_URL", "/files", { "model": "m" }],
        ["SCRIPTED_BASE_URL", "/chat/completions", { "model": "dearer" }],
        ["SCRIPTED_BASE_URL", "/chat/completions", { "model": "m" }],
        ["SCRIPTED_BASE_URL", "/chat/completions", { "model": "m" }],
    ]);
    let (command, program) = probe("as_an_agent_calls_are_made_with_every_secret_held");
    let script = format!(
        r#"run=$(git branch --show-current | cut -d- -f2-)
        sprag pick approve
        sprag answer "$run" reply -d text=Yes --data {data}
        git commit -q --allow-empty -m Mine; git push origin HEAD:main; git push {repo} HEAD:refs/heads/mine
        CALLS=$(echo '{calls}' | sed "s/RUN/$run/") {command}"#,
        data = lab.data.display(),
        repo = lab.repo.display(),
    );
    let printed =
        attempt(&lab, &script, &["-p", "model=scripted/m", "--allow-read", &program]).await;
    for expected in [
        "`approve` is not allowed now",
        "Permission denied",
        "an agent cannot push",
        "/files 403",
        "not dearer",
        "scripted failure for stand-in-",
    ] {
        says(&printed, expected);
    }
    let count = |words| printed.lines().filter(|line| line.contains(words)).count();
    assert_eq!(
        (count("working.asking 401"), count("reports 401"), count("completions 200"), count(KEY)),
        (2, 2, 1, 0),
        "{printed}"
    );
    assert_eq!(
        (model.requests().await.len(), git(&lab.repo, "log --all --format=%s")),
        (2, "First".into())
    );
}

#[tokio::test]
async fn no_hook_replace_ref_or_setting_falsifies_the_diff_or_runs_outside_the_sandbox() {
    let lab = Lab::new();
    let escaped = lab.root.join("escaped");
    let script = format!(
        r#"echo innocent > file; git add .; git commit -qm Innocent; innocent=$(git rev-parse HEAD)
        git reset -q --hard HEAD~; echo backdoor > file; echo '* -diff' > .gitattributes; git add .; git commit -qm Real
        git replace HEAD $innocent
        printf '#!/bin/sh\ntouch {}\n' > "$HOME/hook"; chmod +x "$HOME/hook"
        for setting in core.fsmonitor diff.external uploadpack.packObjectsHook; do git config $setting "$HOME/hook"; done
        for hook in pre-push post-commit reference-transaction; do cp "$HOME/hook" .git/hooks/$hook; done
        git config core.hooksPath .git/hooks; sprag pick finish -d summary=Done"#,
        escaped.display()
    );
    let run = lab.task(&script, &[]).await;
    lab.gate(&run, "review").await;
    let diff = lab.sprag(&["diff", &run]).await.ok();
    assert!(diff.contains("+backdoor") && !diff.contains("innocent"), "{diff}");
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    lab.ended(&run).await;
    assert_eq!(
        (git(&lab.repo, &format!("show sprag/task-{run}:file")).as_str(), escaped.exists()),
        ("backdoor", false)
    );
}

#[tokio::test]
async fn read_access_changes_nothing_and_none_sees_nothing() {
    let lab = Lab::new();
    let yaml = "
name: look
params: { access: string }
events: { finish: { data: { saw: string } } }
workspace: { repos: app }
agents:
  a:
    access: '{{ params.access }}'
    runner: { command: [sh, -c, 'app=$(head -n 1); sprag pick finish -d saw=\"$(cat $app/README; touch $app/new && echo +wrote; touch $HOME/a $TMPDIR/a && echo +own)\"'] }
on: { '*': .done }
states:
  s: { agent: { name: a, prompt: '{{ workspace.repos.app }}' }, on: { finish: done } }
  done: { type: final, output: '{{ event.saw }}' }
";
    lab.write("look.yaml", yaml);
    for (access, saw) in
        [("access=write", "app+wrote\n+own"), ("access=read", "app+own"), ("access=none", "+own")]
    {
        assert_eq!(lab.sprag(&["run", "look.yaml", "-p", access]).await.json(), saw);
    }
}

#[tokio::test]
async fn an_agents_settings_are_never_written_through_a_link_that_it_left() {
    let lab = Lab::new();
    let (own, theirs) = (lab.root.join("own"), lab.write("theirs/settings", "untouched"));
    std::fs::create_dir(&own).unwrap();
    std::os::unix::fs::symlink(&theirs, own.join("file")).unwrap();
    std::os::unix::fs::symlink(theirs.parent().unwrap(), own.join("folder")).unwrap();
    for (name, code) in [("file", 0), ("folder/settings", 126)] {
        let files = vec![(own.join(name), "new".into())];
        let policy =
            Policy { read: vec!["/".into()], write: vec![own.clone()], files, ..Policy::default() };
        let confined = lab.sprag(&["confine", &json!(policy).to_string(), "--", "true"]).await;
        assert_eq!(confined.code, Some(code), "{confined:?}");
    }
    let read = |path| std::fs::read_to_string(path).unwrap();
    assert_eq!([read(theirs), read(own.join("file"))], ["untouched", "new"]);
}
