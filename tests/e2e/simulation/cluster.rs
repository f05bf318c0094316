//! A Kubernetes API that fails, and whose pods take a while to go.

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    body::Bytes,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};
use sprag_protocol::{RunId, SandboxId};
use sprag_sandbox::kubernetes::Client;

use super::function::Function;

#[derive(Clone, Default)]
pub struct Cluster {
    /// The metadata of each object, by its path.
    pub objects: BTreeMap<String, Value>,
    made: u64,
}

fn failure(code: u16, reason: &str) -> (u16, Value) {
    (
        code,
        json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason }),
    )
}

impl Cluster {
    /// Each pod's path and sandbox, those that are being deleted too.
    pub fn pods(&self) -> Vec<(String, RunId, SandboxId)> {
        let pod = |(path, metadata): (&String, &Value)| {
            let label =
                |name: &str| metadata["labels"][format!("sprag.dev/{name}")].as_str().unwrap();
            let sandbox = SandboxId {
                workspace: label("workspace").parse().unwrap(),
                generation: label("generation").parse().unwrap(),
            };
            (path.clone(), label("run").parse().unwrap(), sandbox)
        };
        self.objects.iter().filter(|(path, _)| path.starts_with("pods/")).map(pod).collect()
    }

    /// Removes the pods that have been deleted, and the Secrets whose owners are gone.
    pub fn collect(&mut self) {
        let uids: Vec<_> = self.objects.values().map(|metadata| metadata["uid"].clone()).collect();
        let owned = |metadata: &Value| {
            metadata.pointer("/ownerReferences/0/uid").is_none_or(|owner| uids.contains(owner))
        };
        self.objects
            .retain(|_, metadata| metadata["deletionTimestamp"].is_null() && owned(metadata));
    }

    fn answer(&mut self, method: &Method, path: &str, body: &Value) -> (u16, Value) {
        let object = |metadata: &Value| json!({ "metadata": metadata });
        match (method.as_str(), self.objects.get_mut(path)) {
            ("GET", Some(metadata)) => (200, object(metadata)),
            ("GET", None) if !path.contains('/') => {
                let items = self
                    .objects
                    .iter()
                    .filter(|(key, _)| key.starts_with(path))
                    .map(|(_, metadata)| object(metadata));
                (200, json!({ "metadata": {}, "items": items.collect::<Value>() }))
            }
            ("DELETE", Some(metadata))
                if body
                    .pointer("/preconditions/uid")
                    .is_some_and(|uid| *uid != metadata["uid"]) =>
            {
                failure(409, "Conflict")
            }
            ("DELETE", Some(metadata)) => {
                metadata["deletionTimestamp"] = "2999-01-01T00:00:00Z".into();
                (200, object(metadata))
            }
            ("POST", _) => {
                let (mut metadata, key) = (
                    body["metadata"].clone(),
                    format!("{path}/{}", body["metadata"]["name"].as_str().unwrap()),
                );
                if self.objects.contains_key(&key) {
                    return failure(409, "AlreadyExists");
                }
                self.made += 1;
                metadata["uid"] = self.made.to_string().into();
                (201, object(self.objects.entry(key).or_insert(metadata)))
            }
            _ => failure(404, "NotFound"),
        }
    }
}

pub fn client(function: Function) -> Client {
    let serve = async move |method: Method, uri: Uri, body: Bytes| {
        let (path, body) = (
            uri.path().trim_start_matches("/api/v1/namespaces/sprag/"),
            serde_json::from_slice(&body).unwrap_or_default(),
        );
        let reply = function.call(|state| state.cluster.answer(&method, path, &body)).await;
        let (status, body) = reply.unwrap_or_else(|| failure(500, "InternalError"));
        (StatusCode::from_u16(status).unwrap(), Json(body))
    };
    Client::new(Router::new().fallback(serve), "sprag")
}
