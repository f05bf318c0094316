//! The arguments of each invocation.

use serde_json::{Value, json};
use sprag_chart::{Definition, Origin};
use sprag_protocol::invocation::{ChildRun, Header, Http, Workflow};

use crate::kit::{AGENTS, Kit, bundle, compile, mistakes, says, sha};

#[test]
fn each_kind_has_typed_arguments() {
    let github = |action: Value| json!({ "repo": null, "number": null, "action": action });
    for (invocation, expected) in [
        ("commit: Save", json!({ "message": "Save", "cwd": null })),
        ("worktree: { name: w, ref: main }", json!({ "name": "w", "ref": "main" })),
        ("sync: null", Value::Null),
        (
            "interactive: { agent: a }",
            json!({ "argv": null, "agent": "a", "runner": "opencode", "model": null, "cwd": null }),
        ),
        ("github: { label: bug }", github(json!({ "label": { "add": ["bug"], "remove": [] } }))),
        (
            "github: { merge: '{{ workspace.head }}' }",
            github(json!({ "merge": { "commit": sha('0'), "method": null } })),
        ),
        (
            "github: { repo: a/b, number: 3, comment: 7 }",
            json!({ "repo": "a/b", "number": 3, "action": { "comment": "7" } }),
        ),
        (
            "worker: { queue: q, input: { n: 1 }, timeouts: { silence: 2s } }",
            json!({ "queue": "q", "input": { "n": 1 }, "timeouts": { "pickup_ms": null, "silence_ms": 2000, "completion_ms": null } }),
        ),
        (
            "run: { workflow: 'pushed:task', wait: false, subject: { repo: a/b, number: 1 } }",
            json!({ "workflow": { "pushed": "task" }, "input": {}, "wait": false, "subject": { "repo": "a/b", "number": 1 } }),
        ),
    ] {
        assert_eq!(
            Kit::new(&format!("{AGENTS}steps: [{{ name: s, {invocation} }}]")).arguments("s"),
            expected
        );
    }
}

const HTTP: &str = "params: { api: { type: string, default: 'https://a.test:8443/v1' } }
input: { x: { type: [string, object] } }
http:
  url: '{{ params.api }}/items/{{ input.x }}?q={{ input.x }}'
  query: { tag: [a b, c], none: null }
  headers: { Authorization: { secret: token, prefix: 'Bearer ' }, X-Note: '{{ input.x }}' }
  json: { n: 1 }";

#[test]
fn run_data_stays_within_one_segment_or_value_of_a_url() {
    let request = |x: Value| {
        serde_json::from_value::<Http>(Kit::with(HTTP, json!({ "x": x })).arguments("")).unwrap()
    };
    let sent = request(json!("@b.test/../?#&"));
    let data = "%40b.test%2F..%2F%3F%23%26";
    assert_eq!(sent.url, format!("https://a.test:8443/v1/items/{data}?q={data}&tag=a%20b&tag=c"));
    assert_eq!((sent.method.as_str(), sent.idempotent), ("POST", false));
    assert_eq!(
        sent.headers["authorization"],
        Header::Secret { secret: "token".into(), prefix: "Bearer ".into() }
    );
    assert_eq!(
        request(json!({ "secret": "other" })).headers["x-note"],
        Header::Text(r#"{"secret":"other"}"#.into())
    );
    for bad in ["..", ".", ""] {
        says(Kit::with(HTTP, json!({ "x": bad })).failure(), "cannot be a segment");
    }
    says(Kit::with(HTTP, json!({ "x": "a\r\nb: c" })).failure(), "line break");
}

#[test]
fn run_data_cannot_choose_a_host_a_secret_or_a_queue() {
    for (invocation, expected) in [
        ("http: '{{ input.x }}'", "scheme, host and port"),
        ("http: 'https://{{ input.x }}/a'", "scheme, host and port"),
        ("http: 'https://a.test{{ input.x }}'", "scheme, host and port"),
        ("http: 'https://a.test:{{ input.x }}/'", "scheme, host and port"),
        ("http: 'https:///{{ input.x }}'", "scheme, host and port"),
        ("http: 'https://a.test/{% if input.x %}b{% endif %}'", "no `{% ... %}`"),
        ("http: 'https://u:p@a.test/'", "credential"),
        ("http: 'file:///a'", "starts with https://"),
        ("http: { url: 'https://a.test', headers: { Host: b } }", "cannot set a header"),
        (
            "http: { url: 'https://a.test', headers: { K: { secret: '{{ input.x }}' } } }",
            "only `params`",
        ),
        ("http: { url: 'https://a.test', method: PSOT }", "did you mean `POST`?"),
        ("worker: '{{ input.x }}'", "only `params`"),
        ("run: '{{ input.x }}'", "only `params`"),
        ("worktree: ../x", "cannot name a worktree"),
        ("github: { coment: x }", "did you mean `comment`?"),
        ("github: { comment: x, label: y }", "exactly one"),
        ("github: { merge: main }", "full hash"),
        ("github: { repo: ../x, comment: y }", "`owner/name`"),
    ] {
        says(&mistakes(&format!("input: {{ x: string }}\n{invocation}")), expected);
    }
}

#[test]
fn a_child_is_compiled_with_its_parent_and_can_be_stored_alone() {
    let with_child = |yaml: &str, child: &str| {
        let mut files = bundle(yaml);
        files.files.insert(
            "sub/child.yaml".into(),
            format!("name: child\nparams: {{ q: string }}\ninput: {{ n: integer }}\n{child}"),
        );
        files.files.insert(
            "sub/leaf.yaml".into(),
            format!("name: leaf\n{}", HTTP.replace("{ x: { type", "{ x: { optional: true, type")),
        );
        files
    };
    let parent = "run: { workflow: sub/child.yaml, with: { q: jobs }, input: { n: 1 } }";
    let child = "steps: [{ name: a, worker: '{{ params.q }}' }, { name: b, use: leaf.yaml }]";
    let kit = Kit::start(compile(&with_child(parent, child)), Origin::default(), json!({}));
    let ChildRun { workflow: Workflow::Bundled(hash), wait: true, .. } =
        serde_json::from_value(kit.arguments("")).unwrap()
    else {
        panic!("it is bundled, and waited for")
    };
    assert_eq!(compile(&kit.definition.child(&hash).unwrap().bundle).hash, hash);
    assert_eq!(compile(&kit.definition.bundle).hash, kit.definition.hash);
    assert_ne!(compile(&with_child(parent, "worker: q")).hash, kit.definition.hash);
    assert_eq!(Vec::from_iter(kit.definition.queues()), ["jobs"]);
    let secret = kit.definition.secrets().pop_first().unwrap();
    assert_eq!(
        (secret.secret.as_str(), secret.url.as_str()),
        ("token", "https://a.test:8443/v1/items/")
    );

    let wrong = |parent, child| {
        Definition::compile(&with_child(parent, child))
            .and_then(|one| one.check())
            .unwrap_err()
            .to_string()
    };
    says(&wrong(parent, "output: '{{ input.m }}'"), "sub/child.yaml:4:");
    says(&wrong("run: sub/child.yaml", ""), "`with` must give the param `q`");
    says(&wrong("run: sub/child.yaml", ""), "`input` must give `n`");
    says(&wrong(parent, "run: ../main.yaml"), "without end");
}

#[test]
fn a_number_reaches_github_as_it_is_written() {
    let kit = Kit::new(
        "steps: [{ name: s, github: { pull_request: { title: x, base: 1.10, draft: true, closes: 7 } } }]",
    );
    let sent = kit.arguments("s").to_string();
    [r#""base":"1.10""#, r#""draft":true"#, r#""closes":7"#]
        .iter()
        .for_each(|part| says(&sent, part));
}

#[test]
fn one_repository_can_have_a_ref() {
    let kit = Kit::new("workspace: { repos: { url: /app, ref: v2 } }\ngate: {}");
    assert_eq!(
        json!(kit.machine.workspaces[0].plan.repos),
        json!({ "app": { "url": "/app", "ref": "v2" } })
    );
}

#[test]
fn a_workspace_cannot_be_read_before_it_opens() {
    for early in [
        "workspace: {}\ncontext: { b: '{{ workspace.branch }}' }",
        "workspace: { branch: '{{ workspace.branch }}' }",
    ] {
        says(&mistakes(early), "unknown name `workspace`");
    }
}
