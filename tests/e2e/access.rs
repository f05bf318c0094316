//! Who may call what, and the document that says so.

use serde_json::{Value, json};
use sprag_embedded::{Embedded, TABLE};
use sprag_protocol::{SandboxId, WorkspaceId};
use sprag_service::Routes;
use sprag_store::{Span, Store};

use crate::support::{Lab, NOTES, functions, says};

fn routes() -> Routes {
    functions().into_iter().fold(Routes::default(), |all, (_, more)| all.merge(more))
}

#[test]
fn the_openapi_document_is_what_the_handlers_say() {
    let (file, now) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/../functions/manage/openapi.json"),
        routes().openapi(),
    );
    if std::env::var_os("SPRAG_UPDATE").is_some() {
        std::fs::write(file, format!("{now:#}\n")).unwrap();
    }
    let served: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert!(served == now, "run this test with SPRAG_UPDATE=1");
}

/// Written out, so that a route which is added or opened wider fails here until somebody agrees.
/// `own` is that run's sandbox; `limited` is an admin of that workflow and queue alone.
fn let_in(method: &str, path: &str) -> &'static str {
    match (method, path.rsplit('/').next().unwrap()) {
        (_, "healthz") => {
            "nobody wrong own stranger read start answer steer work admin limited elsewhere"
        }
        (_, "github") => "",
        ("GET", "openapi.json" | "runs" | "gates" | "workflows") => {
            "read start answer steer admin limited elsewhere"
        }
        ("GET", "{run}" | "{name}" | "history" | "diff" | "transcript" | "replay") => {
            "read start answer steer admin limited"
        }
        ("GET", "{pick}" | "live") => "own read start answer steer admin limited",
        ("GET", "orders") | ("POST", "picks" | "reports" | "transcript" | "credentials") => "own",
        ("POST", "runs") => "start admin limited",
        ("POST", "{gate}" | "{id}") => "answer admin limited",
        ("POST", "cancel" | "attach" | "steer" | "resume" | "retry") => "steer admin limited",
        ("PUT", "{name}" | "{queue}") | ("POST", "migrate") => "admin limited",
        (_, "{queue}" | "tasks" | "{task}") => "work admin limited",
        (_, "definitions" | "tokens" | "{token}") => "admin",
        _ => panic!("say who may {method} {path}"),
    }
}

#[tokio::test]
async fn every_route_lets_in_exactly_the_tokens_that_it_should() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    let sandbox = |run: &str| {
        lab.tokens().for_sandbox(
            run.parse().unwrap(),
            SandboxId { workspace: WorkspaceId(1), generation: 1 },
        )
    };
    let mut tokens = vec![
        ("nobody", String::new()),
        ("wrong", "sprag_my-read_0123".to_owned()),
        ("own", sandbox(&run)),
        ("stranger", sandbox(&uuid::Uuid::new_v4().to_string())),
    ];
    let scopes = ["read", "start", "answer", "steer", "work", "admin"]
        .map(|scope| (scope, format!("--scope {scope}")));
    let limited = [
        ("limited", "--scope admin --workflow notes --queue q"),
        ("elsewhere", "--scope admin --workflow other"),
    ];
    for (name, flags) in
        scopes.into_iter().chain(limited.map(|(name, flags)| (name, flags.to_owned())))
    {
        tokens.push((
            name,
            lab.sprag(&format!("token create my-{name} {flags}").split(' ').collect::<Vec<_>>())
                .await
                .ok(),
        ));
    }
    for operation in routes().operations {
        let fill = |part| match part {
            "{run}" => run.as_str(),
            "{name}" => "notes",
            "{queue}" => "q",
            _ if part.starts_with('{') => "1",
            _ => part,
        };
        let path = operation.path.split('/').map(fill).collect::<Vec<_>>().join("/");
        let mut admitted = Vec::new();
        for (name, token) in &tokens {
            let status =
                api.with_token(token).send(operation.method.clone(), &path, "{}").await.status;
            admitted.extend((status != 401 && status != 403).then_some(*name));
        }
        assert_eq!(
            admitted.join(" "),
            let_in(operation.method.as_str(), operation.path),
            "{} {path}",
            operation.method
        );
    }
}

#[tokio::test]
async fn a_token_is_stored_hashed_names_its_holder_sees_only_its_workflows_and_ends_when_revoked() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    for name in ["notes", "other"] {
        api.push(name, &NOTES.replace("name: notes", &format!("name: {name}"))).await.expect(200);
    }
    api.start("other", json!({})).await;
    let create = ["token", "create", "ada", "--scope", "start,answer,steer", "--workflow", "notes"];
    let ada = api.with_token(&lab.sprag(&create).await.ok());
    lab.sprag(&create).await.fails("there is a token `ada` already");
    let run = ada.start("notes", json!({})).await;
    ada.post("/v1/workflows/notes/runs", json!({ "local": { "unconfined": true } }))
        .await
        .refused(403, "only an admin");
    assert_eq!(ada.get("/v1/runs").await.expect(200)["items"].as_array().unwrap().len(), 1);
    ada.answer(&run, "open", 1, "note", json!({ "text": "x" })).await.expect(200);
    ada.post(&format!("/v1/runs/{run}/cancel"), json!({})).await.expect(200);
    let history = lab.sprag(&["history", &run]).await.ok();
    ["ada started", "ada answered", "ada cancelled"].iter().for_each(|words| says(&history, words));

    let listed = api.get("/v1/tokens").await.expect(200).to_string();
    assert!(listed.contains("ada") && !listed.contains(&ada.token));
    let store =
        Store::new(Embedded::open(&lab.data.join("store/table.db")).unwrap().client(), TABLE);
    let kept = store.records(Span::all("tokens"), 9).await.unwrap();
    let kept = format!("{}{}", kept[0].sort, String::from_utf8_lossy(&kept[0].body));
    assert!(!kept.contains(&ada.token[ada.token.len() - 16..]), "{kept}");
    lab.sprag(&["token", "revoke", "ada"]).await.ok();
    ada.get("/v1/runs").await.expect(401);
}
