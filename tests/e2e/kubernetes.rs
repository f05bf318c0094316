//! Sandboxes on a real cluster.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    cluster::Cluster,
    eventually, git,
    hosts::{GIT_PASSWORD, REGISTRY_TOKEN},
    model::{KEY, Line, finish, shell},
    says,
};

const FINISH: &str = "echo done > work.txt; sprag pick finish -d summary=Done";

async fn task(cluster: &Cluster, script: &str) -> String {
    cluster.task(script, &["-p", &cluster.repos()]).await
}

/// Runs a workflow of one invocation, and returns its output, or why its workspace was lost.
async fn invoke(cluster: &Cluster, workspace: Value, invocation: Value) -> String {
    let mut state = json!({ "on_done": "done", "on": { "workspace.lost": "lost" } });
    state.as_object_mut().unwrap().extend(invocation.as_object().unwrap().clone());
    let end = |output| json!({ "type": "final", "output": output });
    let states = json!({ "one": state, "done": end("{{ event.output }}"), "lost": end("lost: {{ event.reason }}") });
    let file = format!("{}.json", uuid::Uuid::new_v4());
    cluster.write(
        &file,
        &json!({ "name": "one", "workspace": workspace, "states": states }).to_string(),
    );
    let printed = cluster.sprag(&["run", &file]).await;
    if printed.code == Some(0) { printed.out } else { printed.err }
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn opencode_completes_task_in_pods_that_hold_no_credential_and_sleep_at_the_gate() {
    let cluster = Cluster::new([
        shell("tool > answer.txt && git add . && git commit -qm Answer; git fetch && git push origin HEAD:main"),
        Line::Call("sprag_ask", json!({ "question": "Seen enough?" })),
        finish("It is 42."),
        shell("tool > again.txt"),
        finish("Twice."),
    ]).await;
    let workspace = format!(
        "workspace:\n  idle: 3s\n  services: {{ packages: {{ url: '{}/registry', secret: registry }} }}\n  \
         env: {{ REGISTRY: '{{{{ workspace.services.packages.url }}}}' }}\n  \
         setup: {{ shell: 'cd $SPRAG_TOOLS/bin && wget -qO tool $REGISTRY/tool.sh && chmod +x tool' }}\n",
        cluster.url
    );
    cluster.write(
        "task.yaml",
        &include_str!("../../workflows/task.yaml")
            .replace("\nworkspace:\n", &format!("\n{workspace}")),
    );
    let more = ["-p", &cluster.repos(), "-p", "model=scripted/m", "-i", "prompt=Answer."];
    let run = cluster.start_task("task.yaml", "opencode", &more).await.ok();
    cluster.gate(&run, "working.asking").await;

    // A shell keeps the pod awake while it is searched from outside, with no Landlock in the way.
    let shell = cluster.spawn(&[
        "attach",
        &run,
        "--",
        "sh",
        "-c",
        "touch /tmp/in; until [ -e /tmp/out ]; do sleep 0.1; done",
    ]);
    let pod = cluster.pod(&run).await;
    let exec = async |script: &str| {
        cluster.kubectl_with(&["exec", &pod, "-c", "work", "--", "sh", "-c", script]).await
    };
    eventually("the shell", async || (exec("test -e /tmp/in").await.code == Some(0)).then_some(()))
        .await;
    let search = "env; cat /proc/*/environ /proc/*/cmdline /proc/mounts | tr '\\0' '\\n'; ls /custody /var/run/secrets; \
        find / -type f -size -2000k ! -path '/proc/*' ! -path '/sys/*' -exec cat {} + | strings; touch /tmp/out";
    let found = exec(search).await;
    ["stand-in-", "echo 42"]
        .iter()
        .for_each(|there| assert!(found.out.contains(there), "the search missed {there}"));
    for secret in [KEY, GIT_PASSWORD, REGISTRY_TOKEN, &format!("sandbox.{run}")] {
        assert!(!found.out.contains(secret), "{secret} was found");
    }
    ["/custody: No such file", "/var/run/secrets: No such file"]
        .iter()
        .for_each(|absent| says(&found.err, absent));
    crate::support::Printed::of(shell).await.ok();

    cluster.sprag(&["answer", &run, "reply", "-d", "text=Yes."]).await.ok();
    cluster.gate(&run, "review").await;
    cluster.has_no("pods,secrets").await;
    says(cluster.sprag(&["diff", &run]).await.ok(), "+42");
    cluster.sprag(&["answer", &run, "request_changes", "-d", "notes=Once more."]).await.ok();
    let gate = cluster.gate(&run, "review").await;
    cluster.sprag(&["answer", &run, "approve"]).await.ok();
    let ended = cluster.ended(&run).await;
    let branch = ended["output"]["branch"].as_str().unwrap();
    assert_eq!(git(&cluster.repo, &format!("rev-parse {branch}")), gate["commit"]);
    assert_eq!(git(&cluster.repo, &format!("show {branch}:again.txt")), "42");
    assert_eq!(git(&cluster.repo, "log --format=%s main"), "First");
    let requests = cluster.model.requests().await;
    for earlier in ["an agent cannot push", "It is 42.", "Once more."] {
        says(&requests[3]["messages"], earlier);
    }
    assert_eq!(ended["usage"], json!({ "tokens": 550, "dollars": 0.01 }));
    cluster.has_no("pods,pvc,secrets").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn no_hook_replace_ref_or_setting_falsifies_the_diff_or_reaches_the_custodian() {
    let cluster = Cluster::new([]).await;
    let script = r#"echo innocent > file; git add .; git commit -qm Innocent; innocent=$(git rev-parse HEAD)
        git reset -q --hard HEAD~; echo backdoor > file; echo '* -diff' > .gitattributes; git add .; git commit -qm Real
        git replace HEAD $innocent
        printf '#!/bin/sh\nenv >> /tmp/hooked\n' > /tmp/hook; chmod +x /tmp/hook
        for setting in core.fsmonitor diff.external uploadpack.packObjectsHook credential.helper; do git config $setting /tmp/hook; done
        for hook in pre-push post-commit reference-transaction; do cp /tmp/hook .git/hooks/$hook; done
        sprag pick run_tests || true
        sprag pick finish -d summary="$(cat /tmp/hooked; git push origin HEAD:refs/heads/mine 2>&1; cp /tmp/hook /sprag/sprag 2>&1)""#;
    let run = task(&cluster, script).await;
    let summary = cluster.gate(&run, "review").await["show"]["summary"].to_string();
    assert!(
        summary.contains("an agent cannot push")
            && summary.contains("/sprag/sprag")
            && !summary.contains(GIT_PASSWORD),
        "{summary}"
    );
    let diff = cluster.sprag(&["diff", &run]).await.ok();
    assert!(diff.contains("+backdoor") && !diff.contains("innocent"), "{diff}");
    cluster.sprag(&["answer", &run, "approve"]).await.ok();
    cluster.ended(&run).await;
    assert_eq!(git(&cluster.repo, &format!("show sprag/task-{run}:file")), "backdoor");
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn eviction_in_mid_turn_and_in_mid_hold_loses_nothing() {
    let cluster = Cluster::new([]).await;
    let script = r#"if [ ! -e draft ]; then git commit -q --allow-empty -m Unpushed; echo first > draft; sleep 600
        elif [ ! -e notes ]; then echo second > notes; sprag pick ask -d question=Well?; sleep 600
        else sprag pick finish -d summary="$(cat)"; fi"#;
    let runner = json!({ "command": ["sh", "-ec", script] }).to_string();
    cluster.write(
        "task.yaml",
        &include_str!("../../workflows/task.yaml")
            .replace("\nworkspace:\n", "\nworkspace:\n  idle: 1h\n"),
    );
    let run = cluster.start_task("task.yaml", &runner, &["-p", &cluster.repos()]).await.ok();
    let pod = cluster.pod(&run).await;
    let drafted = ["exec", &pod, "-c", "work", "--", "sh", "-c", "test -s /work/*/repos/app/draft"];
    eventually("the draft", async || {
        (cluster.kubectl_with(&drafted).await.code == Some(0)).then_some(())
    })
    .await;
    cluster.evict(&pod).await;
    cluster.gate(&run, "working.asking").await;
    cluster.evict(&pod).await;
    cluster.has_no("pods").await;
    cluster.sprag(&["answer", &run, "reply", "-d", "text=Carry on."]).await.ok();
    let gate = cluster.until(&run, "review", |run| run["gates"][0]["id"] == "review").await;
    ["Notice", "Carry on."]
        .iter()
        .for_each(|words| says(&gate["gates"][0]["show"]["summary"], words));
    cluster.sprag(&["answer", &run, "approve"]).await.ok();
    assert_eq!(cluster.ended(&run).await["status"], "done");
    let branch = format!("sprag/task-{run}");
    assert_eq!(git(&cluster.repo, &format!("show {branch}:draft {branch}:notes")), "first\nsecond");
    says(git(&cluster.repo, &format!("log --format=%s {branch}")), "Unpushed");
    assert_eq!(cluster.sprag(&["history", &run]).await.ok().matches("evicted").count(), 2);
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn a_deleted_volume_is_workspace_lost_whether_its_pod_sleeps_or_works() {
    let cluster = Cluster::new([]).await;
    let (asleep, working) = (task(&cluster, FINISH).await, task(&cluster, "sleep 600").await);
    cluster.gate(&asleep, "review").await;
    for run in [&asleep, &working] {
        cluster.kubectl(&format!("delete pvc {} --wait=false", cluster.pod(run).await)).await;
    }
    cluster.sprag(&["answer", &asleep, "approve"]).await.ok();
    for run in [&asleep, &working] {
        assert_eq!(cluster.ended(run).await["output"], json!({ "outcome": "lost" }));
        says(cluster.sprag(&["history", run]).await.ok(), "workspace.lost: its volume was deleted");
    }
    cluster.has_no("pods,pvc,secrets").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn twenty_runs_under_a_quota_of_three_pods_all_finish_and_leave_nothing() {
    let cluster = Cluster::new([]).await;
    cluster.kubectl("create quota room --hard=pods=3").await;
    let chart = "name: one\ninput: { n: integer }\nworkspace: {}\non: { workspace.lost: {} }\ncommand: [echo, '{{ input.n }}']";
    cluster.write("one.yaml", chart);
    let followers: Vec<_> =
        (0..20).map(|n| cluster.spawn(&["run", "one.yaml", "-i", &format!("n={n}")])).collect();
    let printed = join_all(followers.into_iter().map(crate::support::Printed::of)).await;
    assert!(printed.iter().any(|one| one.err.contains("The sandbox is waiting: pods")
        && one.err.contains("exceeded quota: room")));
    for (n, printed) in printed.into_iter().enumerate() {
        assert_eq!(printed.json()["tail"], format!("{n}\n"));
    }
    cluster.has_no("pods,pvc,secrets").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn whatever_stops_a_pod_reaches_the_chart_as_a_reason() {
    let cluster = Cluster::new([]).await;
    cluster.kubectl("delete secret registry").await;
    let (url, quick) = (&cluster.url, json!({ "command": ["true"] }));
    let service = |secret| json!({ "services": { "s": { "url": format!("{url}/registry"), "secret": secret } } });
    let cases = [
        (
            json!({ "image": "localhost/missing:test" }),
            &quick,
            "lost: its pod cannot start (ErrImageNeverPull",
        ),
        (service("registry"), &quick, r#"secret \"registry\" not found"#),
        (json!({ "runtime_class": "nothing" }), &quick, "lost: Kubernetes refused it"),
        (json!({ "repos": format!("{url}/git/missing") }), &quick, "lost: cannot clone"),
        (
            json!({ "setup": { "shell": "echo no such package; exit 3" } }),
            &quick,
            "`setup` failed: exit status: 3: no such package",
        ),
        (
            json!({ "memory": "96Mi" }),
            &json!({ "command": ["tail", "/dev/zero"] }),
            "ran out of memory",
        ),
        (service("git"), &quick, "does not allow the secret `git`"),
        (
            json!({ "repos": format!("{url}/git/../admin") }),
            &quick,
            "does not allow the repository",
        ),
        (json!({ "pull_secrets": ["model"] }), &quick, "does not allow the pull secret `model`"),
    ];
    for (workspace, invocation, reason) in cases {
        says(invoke(&cluster, workspace, invocation.clone()).await, reason);
    }
    cluster.has_no("pods").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn a_pod_with_no_room_waits_in_the_schedulers_words_until_it_is_cancelled() {
    let cluster = Cluster::new([]).await;
    cluster.write(
        "big.yaml",
        "name: big\nworkspace: { cpu: 4000 }\non: { workspace.lost: {} }\ncommand: ['true']",
    );
    let run = cluster.sprag(&["run", "big.yaml", "--detach"]).await.ok();
    cluster
        .until(&run, "a wait", |run| {
            run["workspaces"][0]["waiting"].to_string().contains("Insufficient cpu")
        })
        .await;
    cluster.sprag(&["cancel", &run]).await.ok();
    cluster.has_no("pods,pvc,secrets").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn attach_wakes_a_workspace_even_after_its_run_and_orphans_are_removed() {
    let mut cluster = Cluster::new([]).await;
    let run = task(&cluster, FINISH).await;
    let before = cluster.gate(&run, "review").await;
    let mend = "echo mine >> work.txt; git commit -qam Mine; exit 7";
    assert_eq!(cluster.sprag(&["attach", &run, "--", "sh", "-c", mend]).await.code, Some(7));
    cluster.until(&run, "a new commit", |run| run["gates"][0]["commit"] != before["commit"]).await;
    cluster
        .sprag(&["answer", &run, "approve", "--visit", &before["visit"].to_string()])
        .await
        .fails("its commit changed");
    cluster.sprag(&["cancel", &run]).await.ok();
    cluster.ended(&run).await;
    cluster.has_no("pods").await;
    assert_eq!(cluster.sprag(&["attach", &run, "--", "cat", "work.txt"]).await.ok(), "done\nmine");
    cluster.has_no("pods").await;

    let kept = cluster.pod(&run).await;
    cluster.restart().await;
    task(&cluster, "sleep 600").await;
    says(cluster.kubectl("get pvc -o jsonpath={.items[*].metadata.name}{.items[*].metadata.deletionTimestamp}").await, &kept);
    for file in ["table.db", "table.db-wal", "table.db-shm"] {
        let _ = std::fs::remove_file(cluster.data.join("store").join(file));
    }
    cluster.restart().await;
    cluster.has_no("pods,pvc,secrets").await;
}

#[tokio::test]
#[ignore = "needs a cluster; run .ci/run kubernetes"]
async fn doctor_prints_the_mend_for_each_thing_that_is_wrong() {
    let cluster = Cluster::new([]).await;
    assert_eq!(
        cluster.sprag(&["doctor"]).await.ok().lines().filter(|line| line.starts_with("ok")).count(),
        8
    );
    let policy: Value =
        serde_json::from_str(&cluster.kubectl("get networkpolicy sprag -o json").await).unwrap();
    assert_eq!(
        (&policy["spec"]["policyTypes"], &policy["spec"]["ingress"]),
        (&json!(["Ingress", "Egress"]), &Value::Null)
    );
    ["169.254.0.0/16", &format!("{}/32", cluster.host)]
        .iter()
        .for_each(|range| says(&policy["spec"]["egress"], range));

    cluster.kubectl("delete secret/git rolebinding/sprag").await;
    let settings = std::fs::read_to_string(cluster.home.join("sprag.yaml")).unwrap();
    cluster.write(
        "sprag.yaml",
        &settings.replace(r#"agents:test""#, r#"missing:test", "storage_class": "fast""#),
    );
    let printed = cluster.sprag(&["doctor"]).await;
    for mend in [
        "run: sprag deploy --only kubernetes",
        "create secret generic git",
        "there is no `fast`",
        "ErrImageNeverPull",
    ] {
        says(&printed.out, mend);
    }
    assert_eq!(printed.code, Some(1));
}
