//! An AWS account on loopback. It holds each function to its role in the template, keeps the
//! secrets, and passes the table's and the queue's calls on to `sprag dev`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};

use crate::aws::roles::{Roles, secret};

pub const VAULT: &str = "sprag/test/";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub function: String,
    pub action: String,
    pub resource: String,
    pub allowed: bool,
}

pub struct Account {
    pub url: String,
    pub secrets: Mutex<BTreeMap<String, String>>,
    pub calls: Mutex<BTreeSet<Call>>,
    roles: Roles,
    dev: String,
    client: reqwest::Client,
}

impl Account {
    pub async fn serve(dev: &str) -> Arc<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let account = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            secrets: Mutex::default(),
            calls: Mutex::default(),
            roles: Roles::read(),
            dev: format!("{dev}/"),
            client: crate::support::direct().build().unwrap(),
        });
        let router = Router::new().route("/{function}/", post(answer)).with_state(account.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        account
    }

    pub fn store(&self, name: &str, value: &str) {
        self.secrets.lock().unwrap().insert(name.to_owned(), value.to_owned());
    }

    /// The functions that have made a call with `words` in its action or its resource.
    pub fn callers(&self, words: &str) -> BTreeSet<String> {
        let calls = self.calls.lock().unwrap();
        let such =
            calls.iter().filter(|one| one.action.contains(words) || one.resource.contains(words));
        such.map(|call| call.function.clone()).collect()
    }
}

async fn answer(
    State(account): State<Arc<Account>>,
    Path(function): Path<String>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let [target, signature] =
        ["x-amz-target", "authorization"].map(|name| headers[name].to_str().unwrap());
    let (service, request) =
        (signature.split('/').nth(3).unwrap(), serde_json::from_str::<Value>(&body).unwrap());
    let name = request["SecretId"].as_str().and_then(|id| id.strip_prefix(VAULT));
    let resource = match (service, request["IndexName"].as_str()) {
        ("dynamodb", None) => "${Table.Arn}".to_owned(),
        ("dynamodb", Some(index)) => format!("${{Table.Arn}}/index/{index}"),
        ("sqs", _) => "${Queue.Arn}".to_owned(),
        _ => secret(name.unwrap()),
    };
    let action = format!("{service}:{}", target.rsplit('.').next().unwrap());
    let allowed = account.roles.allow(&function, &action, &resource);
    account.calls.lock().unwrap().insert(Call { function, action, resource, allowed });
    let refuse = |kind| (StatusCode::BAD_REQUEST, json!({ "__type": kind }).to_string());
    if !allowed {
        return refuse("AccessDeniedException");
    } else if let Some(name) = name {
        return match account.secrets.lock().unwrap().get(name) {
            Some(value) => (StatusCode::OK, json!({ "SecretString": value }).to_string()),
            None => refuse("ResourceNotFoundException"),
        };
    }
    match account.client.post(&account.dev).header("x-amz-target", target).body(body).send().await {
        Ok(reply) => (reply.status(), reply.text().await.unwrap_or_default()),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
    }
}
