//! What a healthy cluster will not do, from a pretend API server whose pods never run.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::process::Child;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use crate::support::{Lab, eventually, says};

/// What becomes of one create.
enum Mishap {
    Refused(ResponseTemplate),
    /// It is carried out, and this is the reply.
    Unheard(ResponseTemplate),
}

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Value>,
    mishaps: BTreeMap<&'static str, VecDeque<Mishap>>,
    /// Each create and delete that was carried out.
    log: Vec<String>,
}

fn failure(code: u16, reason: &str, message: &str) -> ResponseTemplate {
    ResponseTemplate::new(code).set_body_json(json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message }))
}

impl State {
    fn respond(&mut self, request: &Request) -> ResponseTemplate {
        let path = request.url.path().trim_start_matches("/api/v1/namespaces/sprag/");
        let mut body: Value = request.body_json().unwrap_or_default();
        match (request.method.as_str(), self.objects.get(path)) {
            ("GET", _) if !path.contains('/') => {
                ResponseTemplate::new(200).set_body_json(json!({ "metadata": {}, "items": [] }))
            }
            ("GET", Some(object)) => ResponseTemplate::new(200).set_body_json(object),
            ("DELETE", Some(object)) => {
                let reply = ResponseTemplate::new(200).set_body_json(object);
                let (forced, kind) =
                    (body["gracePeriodSeconds"] == 0, path.split('/').next().unwrap());
                assert!(
                    kind != "pods" || body["preconditions"]["uid"] == object["metadata"]["uid"]
                );
                if forced || object["metadata"]["deletionTimestamp"].is_null() {
                    self.objects.remove(path);
                    self.log.push(format!("{} {kind}", if forced { "force" } else { "delete" }));
                }
                reply
            }
            ("POST", _) => {
                let reply = match self.mishaps.get_mut(path).and_then(VecDeque::pop_front) {
                    Some(Mishap::Refused(reply)) => return reply,
                    Some(Mishap::Unheard(reply)) => Some(reply),
                    None => None,
                };
                let key = format!("{path}/{}", body["metadata"]["name"].as_str().unwrap());
                if self.objects.contains_key(&key) {
                    return failure(409, "AlreadyExists", "it exists");
                }
                body["metadata"]["uid"] = self.log.len().to_string().into();
                self.objects.insert(key, body.clone());
                self.log.push(format!("create {path}"));
                reply.unwrap_or(ResponseTemplate::new(201).set_body_json(body))
            }
            _ => failure(404, "NotFound", "it is not there"),
        }
    }

    fn one(&mut self, kind: &str) -> Option<&mut Value> {
        self.objects.iter_mut().find(|(key, _)| key.starts_with(kind)).map(|(_, object)| object)
    }
}

struct Pretend {
    lab: Lab,
    run: String,
    state: Arc<Mutex<State>>,
    _servers: (MockServer, Child),
}

impl Pretend {
    async fn start(mishaps: impl IntoIterator<Item = (&'static str, Vec<Mishap>)>) -> Self {
        let mut lab = Lab::new();
        let mishaps = mishaps.into_iter().map(|(kind, list)| (kind, list.into())).collect();
        let (server, state) =
            (lab.server().await, Arc::new(Mutex::new(State { mishaps, ..State::default() })));
        let shared = state.clone();
        Mock::given(matchers::any())
            .respond_with(move |request: &Request| shared.lock().unwrap().respond(request))
            .mount(&server)
            .await;
        let kubeconfig = json!({
            "current-context": "c", "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
            "clusters": [{ "name": "c", "cluster": { "server": server.uri() } }],
        });
        lab.set("KUBECONFIG", lab.write("kubeconfig", &kubeconfig.to_string()).display());
        lab.write("sprag.yaml", "kubernetes: { sprag_image: sprag, pod: { image: work, cpu: 2, node_selector: { pool: a } } }");
        let workspace = "{ memory: 8Gi, storage_class: fast, runtime_class: gvisor, tolerations: [{ key: spot }] }";
        lab.write("one.yaml", &format!("name: one\nworkspace: {workspace}\ncommand: [make]\non: {{ workspace.lost: .lost }}\nstates: {{ busy: {{}}, lost: {{ type: final }} }}"));
        let (dev, _) = lab.dev(&["--sandbox", "kubernetes", "--advertise", "127.0.0.1"]).await;
        let run = lab.sprag(&["run", "one.yaml", "--detach"]).await.ok();
        Self { lab, run, state, _servers: (server, dev) }
    }

    async fn pod(&self, generation: &str) -> Value {
        let wanted = |pod: &Value| pod["metadata"]["labels"]["sprag.dev/generation"] == generation;
        eventually("the pod", async || {
            self.state.lock().unwrap().one("pods").cloned().filter(wanted)
        })
        .await
    }

    async fn history(&self) -> String {
        self.lab.sprag(&["history", &self.run, "--json"]).await.ok()
    }
}

#[tokio::test]
async fn throttling_errors_timeouts_and_lost_replies_make_one_of_each_object() {
    let pretend = Pretend::start([
        (
            "persistentvolumeclaims",
            vec![
                Mishap::Refused(
                    ResponseTemplate::new(429)
                        .set_body_string("Too many requests, please try again later."),
                ),
                Mishap::Unheard(ResponseTemplate::new(201).set_delay(Duration::from_secs(60))),
            ],
        ),
        ("secrets", vec![Mishap::Unheard(failure(500, "InternalError", "etcd is busy"))]),
        (
            "pods",
            vec![
                Mishap::Refused(failure(409, "Conflict", "the quota was changed")),
                Mishap::Unheard(failure(403, "Forbidden", "exceeded quota: room")),
            ],
        ),
    ])
    .await;
    let pod = pretend.pod("1").await;
    pretend
        .lab
        .until(&pretend.run, "the start", |run| run["workspaces"][0]["waiting"].is_null())
        .await;
    let history = pretend.history().await;
    ["Too many requests", "did not reply in time", "etcd is busy", "the quota was changed"]
        .iter()
        .for_each(|words| says(&history, words));
    let spec = &pod["spec"];
    assert_eq!(
        json!([
            spec["containers"][1]["resources"]["limits"],
            spec["nodeSelector"],
            spec["runtimeClassName"],
            spec["tolerations"][0]
        ]),
        json!([{ "cpu": "2", "memory": "8Gi" }, { "pool": "a" }, "gvisor", { "key": "spot" }])
    );
    pretend.lab.sprag(&["cancel", &pretend.run]).await.ok();
    let kinds = ["persistentvolumeclaims", "secrets", "pods"];
    let expected: Vec<_> = kinds
        .iter()
        .map(|kind| format!("create {kind}"))
        .chain(kinds.iter().rev().map(|kind| format!("delete {kind}")))
        .collect();
    assert_eq!(pretend.state.lock().unwrap().log, expected);
}

#[tokio::test]
async fn a_pod_on_a_lost_node_is_replaced_only_once_it_is_long_overdue() {
    let pretend = Pretend::start([]).await;
    pretend.pod("1").await;
    let overdue = |minutes| {
        let deadline = chrono::Utc::now() - chrono::TimeDelta::minutes(minutes);
        pretend.state.lock().unwrap().one("pods").unwrap()["metadata"]["deletionTimestamp"] =
            json!(deadline);
    };
    overdue(1);
    pretend
        .lab
        .until(&pretend.run, "a wait", |run| {
            run["workspaces"][0]["waiting"] == "its last pod is still ending"
        })
        .await;
    pretend.pod("1").await;
    overdue(3);
    pretend.pod("2").await;
    says(pretend.state.lock().unwrap().log.join(","), "force pods");
}

#[tokio::test]
async fn a_pods_own_reason_is_read_before_its_containers_and_another_volume_is_no_fresh_start() {
    let pretend = Pretend::start([]).await;
    let ended = |reason| json!([{ "name": "work", "state": { "terminated": { "exitCode": 0, "reason": reason } } }]);
    let statuses = [
        (
            "1",
            json!({ "phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": ended("Completed") }),
        ),
        ("2", json!({ "phase": "Succeeded", "containerStatuses": ended("OOMKilled") })),
    ];
    for (generation, status) in statuses {
        pretend.pod(generation).await;
        pretend.state.lock().unwrap().one("pods").unwrap()["status"] = status;
    }
    pretend.pod("3").await;
    pretend.state.lock().unwrap().one("persistent").unwrap()["metadata"]["uid"] = "another".into();
    pretend.lab.ended(&pretend.run).await;
    let history = pretend.history().await;
    ["its pod failed (DeadlineExceeded)", "ran out of memory", "its volume was replaced"]
        .iter()
        .for_each(|words| says(&history, words));
}
