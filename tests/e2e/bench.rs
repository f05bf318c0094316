//! Benchmarks of steps, commands, listings and sandboxes. They print figures, and hold no time to any bound.

use std::time::Instant;

use futures::future::join_all;
use serde_json::{Value, json};
use sprag_chart::{Definition, Origin};
use sprag_embedded::{Embedded, TABLE};
use sprag_protocol::{Object, Time, api::Bundle};
use sprag_run::{Input, Known, Run, step};
use sprag_service::{Parts, Service, Tokens};
use sprag_store::Store;

use crate::support::{
    Api, Lab, NOTES, cluster::Cluster, eventually, figure, git, median_ms, outside,
};

/// In microseconds: decoding a run, answering its gate and encoding it; the same with no step
/// between; and compressing it and back.
fn pure_step(yaml: &str) -> [f64; 3] {
    let (definition, mut known) =
        (Definition::compile(&Bundle::of("a.yaml", yaml)).unwrap(), Known::default());
    let mut record = |name: &str, text: String| {
        known.values.record(Object::from_iter([(name.into(), text.into())])).unwrap()
    };
    let (input, data) = (
        record("prompt", "Fix the flaky retry test and explain the cause. ".repeat(10)),
        record("notes", "Please cover the empty case too. ".repeat(6)),
    );
    let start = Input::Start {
        origin: Origin::default(),
        input,
        terms: Default::default(),
        by: "ada".into(),
    };
    let mut saved =
        step(&definition, None, &start, Time::UNIX_EPOCH, &mut known).unwrap().unwrap().encoded;
    let began = Instant::now();
    for visit in 1..=100_000 {
        let run: Run = serde_json::from_slice(&saved).unwrap();
        let answer = Input::Answer {
            gate: "review".into(),
            visit,
            event: "request_changes".into(),
            data: data.clone(),
            by: "ada".into(),
        };
        saved = step(&definition, Some(&run), &answer, Time::UNIX_EPOCH, &mut known)
            .unwrap()
            .unwrap()
            .encoded;
    }
    let whole = began.elapsed().as_secs_f64() * 10.0;
    let time = |work: &mut dyn FnMut() -> Vec<u8>| {
        let began = Instant::now();
        (0..100_000).for_each(|_| assert_eq!(work().len(), saved.len()));
        began.elapsed().as_secs_f64() * 10.0
    };
    let coding =
        time(&mut || serde_json::to_vec(&serde_json::from_slice::<Run>(&saved).unwrap()).unwrap());
    [whole, coding, time(&mut || sprag_store::decompress(&sprag_store::compress(&saved)).unwrap())]
}

#[test]
#[ignore = "a benchmark; run tests/bench/run"]
fn a_pure_step() {
    let small = std::fs::read_to_string(outside("peers/review-loop.yaml")).unwrap();
    let more: String = (0..1000)
        .map(|n| format!("  s{n}: {{ on: {{ approve: s{} }} }}\n", (n + 1) % 1000))
        .collect();
    let [whole, coding, compressing] = pure_step(&small);
    figure("a pure step", whole, "us");
    figure("its decoding and encoding", coding, "us");
    figure("compressing and decompressing, apart", compressing, "us");
    figure("a pure step among 1,000 states", pure_step(&(small + &more))[0], "us");
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn commands_and_a_held_pick() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    for arguments in [&["--help"][..], &["check", "task"], &["status", &run]] {
        figure(
            &format!("sprag {}", arguments[0]),
            median_ms(21, async || drop(lab.sprag(arguments).await.ok())).await,
            "ms",
        );
    }
    // The refused pick between keeps the agent from seeming to repeat itself.
    lab.write("app/picks", r#"coproc sprag menu
        call() { echo "{\"jsonrpc\":\"2.0\",\"id\":$((++id)),\"method\":\"$1\",\"params\":$2}" >&${COPROC[1]}; read -r said <&${COPROC[0]}; }
        call initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}'
        echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&${COPROC[1]}
        by_tool() { call tools/call '{"name":"run_tests"}'; [[ $said == *'"isError":false'* ]]; }
        by_command() { sprag pick run_tests >/dev/null; }
        for way in by_tool by_command; do
          times=
          for n in $(seq 21); do
            sprag pick finish >/dev/null; sleep 0.2
            began=${EPOCHREALTIME/./}; $way || exit; times+=" $((${EPOCHREALTIME/./} - began))"
          done
          printf '%s\n' $times | sort -n | sed -n 11p
        done"#);
    ["add .", "commit -qm Picks"].iter().for_each(|arguments| drop(git(&lab.repo, arguments)));
    let script = r#"sprag pick finish -d summary="$(bash picks)""#;
    let run = lab.task(script, &["-p", "test=[\"true\"]"]).await;
    // Asking often would take one of the cores.
    while api.run(&run).await["states"].to_string().contains("working") {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    let gate = lab.gate(&run, "review").await;
    let mut microseconds = gate["show"]["summary"].as_str().unwrap().lines();
    for way in ["an MCP tool", "sprag pick"] {
        let time = microseconds.next().unwrap().parse::<f64>().unwrap() / 1000.0;
        figure(&format!("pick to answer by {way}, for a command that does nothing"), time, "ms");
    }
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn listings_among_many_runs() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    for (more, all) in [(1000, "1,000"), (99_000, "100,000")] {
        join_all((0..20).map(async |_| {
            for _ in 0..more / 20 {
                api.start("notes", json!({})).await;
            }
        }))
        .await;
        for path in ["/v1/runs", "/v1/gates", "/v1/runs?status=failed"] {
            figure(
                &format!("{path} among {all} runs"),
                median_ms(21, async || drop(api.get(path).await.expect(200))).await,
                "ms",
            );
        }
        let copy = lab.root.join(format!("{more}.db"));
        for end in ["", "-wal"] {
            let to = format!("{}{end}", copy.display());
            std::fs::copy(lab.data.join(format!("store/table.db{end}")), to).unwrap();
        }
        let store = Store::new(Embedded::open(&copy).unwrap().client(), TABLE);
        let service = Service::new(Parts::new(store, Tokens::new("admin", "key")));
        let tick = async || assert_eq!(service.sweep(service.now(), false).await.unwrap(), 0);
        figure(&format!("a sweep among {all} runs"), median_ms(21, tick).await, "ms");
    }
}

/// When the first step after `seq` whose input mentions `kind` was taken.
async fn when(api: &Api, run: &str, seq: u64, kind: &str) -> (u64, Time) {
    eventually(kind, async || {
        let steps = api.get(&format!("/v1/runs/{run}/history?after={seq}")).await.expect(200);
        let step: &Value = steps["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|step| step["input"].to_string().contains(&format!("{{\"{kind}\":")))?;
        Some((step["seq"].as_u64().unwrap(), step["at"].as_str().unwrap().parse().unwrap()))
    })
    .await
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run cluster"]
async fn on_a_cluster_a_sandbox_beside_a_bare_pod() {
    let cluster = Cluster::new([]).await;
    let server = sprag_client::local::find(&cluster.data).unwrap();
    let (api, mut seconds) = (Api::new(server.url, server.token), [const { Vec::new() }; 4]);
    for round in 0..7 {
        // A bare pod has started when it has made a request: first on a new claim, and then on that one again.
        let claim = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": format!("bare{round}") },
            "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } } });
        for (index, first) in [(0, Some(claim)), (1, None)] {
            let listener = tokio::net::TcpListener::bind((cluster.host.as_str(), 0)).await.unwrap();
            let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "bare" }, "spec": {
                "restartPolicy": "Never", "automountServiceAccountToken": false,
                "securityContext": { "runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": { "type": "RuntimeDefault" } },
                "volumes": [{ "name": "v", "persistentVolumeClaim": { "claimName": format!("bare{round}") } }],
                "containers": [{ "name": "c", "image": "localhost/agents:test", "imagePullPolicy": "Never",
                    "command": ["wget", format!("http://{}", listener.local_addr().unwrap())], "volumeMounts": [{ "name": "v", "mountPath": "/v" }],
                    "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } } }],
            } });
            cluster.write("bare.json", &json!({ "apiVersion": "v1", "kind": "List", "items": first.into_iter().chain([pod]).collect::<Value>() }).to_string());
            cluster.kubectl("create --validate=false -f bare.json").await;
            let began = Instant::now();
            listener.accept().await.unwrap();
            seconds[index].push(began.elapsed().as_secs_f64());
            cluster.kubectl("delete pod bare").await;
        }
        let run = cluster
            .task("echo x >> x; sprag pick finish -d summary=Done", &["-p", &cluster.repos()])
            .await;
        let ((_, started), (_, prompted)) =
            (when(&api, &run, 0, "start").await, when(&api, &run, 0, "prompted").await);
        cluster.gate(&run, "review").await;
        cluster.has_no("pods").await;
        cluster.sprag(&["answer", &run, "request_changes", "-d", "notes=More."]).await.ok();
        let (seq, answered) = when(&api, &run, 0, "answer").await;
        seconds[2].push((prompted - started).as_seconds_f64());
        seconds[3].push((when(&api, &run, seq, "prompted").await.1 - answered).as_seconds_f64());
        cluster.gate(&run, "review").await;
        cluster.has_no("pods").await;
    }
    for (name, mut times) in [
        "a bare pod on a new claim",
        "a bare pod on a bound claim",
        "start to first prompt",
        "answer to resumed prompt",
    ]
    .into_iter()
    .zip(seconds)
    {
        times.sort_by(f64::total_cmp);
        figure(name, times[times.len() / 2], "s");
    }
}
