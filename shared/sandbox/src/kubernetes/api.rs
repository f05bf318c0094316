//! The few calls that sprag makes, with their failures sorted into passing and final.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::{
    Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Preconditions},
};
use serde_json::Value;
use sprag_protocol::Time;

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Gives a client whose credentials are good for now.
pub type Connect = Box<dyn Fn() -> BoxFuture<'static, Result<Client, String>> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Pod,
    Claim,
    Secret,
}

/// Any object, as JSON. The typed ones would add a megabyte to each function.
#[derive(Clone, Debug)]
pub(super) struct Object(pub Value);

impl Object {
    fn of(object: impl serde::Serialize) -> Self {
        Self(serde_json::to_value(object).expect("it was read from JSON"))
    }

    /// The text at a JSON pointer, or none.
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn label(&self, name: &str) -> &str {
        self.0["metadata"]["labels"][name].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// When it should be gone, if it is being deleted.
    pub fn deadline(&self) -> Option<Time> {
        self.text("/metadata/deletionTimestamp").parse().ok()
    }
}

pub(super) struct Api {
    connect: Connect,
    namespace: String,
}

impl Api {
    pub fn new(connect: Connect, namespace: &str) -> Self {
        Self { connect, namespace: namespace.to_owned() }
    }

    /// The objects of any kind: in sprag's namespace, or in the whole cluster.
    pub async fn of(
        &self,
        version: &str,
        kind: &str,
        namespaced: bool,
    ) -> Result<kube::Api<DynamicObject>, Error> {
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let client = (self.connect)().await.map_err(Error::Later)?;
        Ok(match namespaced {
            true => kube::Api::namespaced_with(client, &self.namespace, &resource),
            false => kube::Api::all_with(client, &resource),
        })
    }

    async fn own(&self, kind: Kind) -> Result<kube::Api<DynamicObject>, Error> {
        let kind = match kind {
            Kind::Pod => "Pod",
            Kind::Claim => "PersistentVolumeClaim",
            Kind::Secret => "Secret",
        };
        self.of("v1", kind, true).await
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Option<Object>, Error> {
        Ok(call(self.own(kind).await?.get_opt(name)).await?.map(Object::of))
    }

    /// None if there is one with that name already.
    pub async fn create(&self, kind: Kind, object: &Value) -> Result<Option<Object>, Error> {
        let object = serde_json::from_value(object.clone())
            .map_err(|why| Error::Refused(why.to_string()))?;
        let api = self.own(kind).await?;
        call(async {
            match api.create(&Default::default(), &object).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
                created => created.map(|created| Some(Object::of(created))),
            }
        })
        .await
    }

    /// Succeeds too if the object, or the one with that `uid`, is gone.
    pub async fn delete(
        &self,
        kind: Kind,
        name: &str,
        uid: Option<&str>,
        force: bool,
    ) -> Result<(), Error> {
        let options = DeleteParams {
            preconditions: uid
                .map(|uid| Preconditions { uid: Some(uid.to_owned()), resource_version: None }),
            grace_period_seconds: force.then_some(0),
            ..Default::default()
        };
        let api = self.own(kind).await?;
        let deleted = call(async {
            match api.delete(name, &options).await {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(()),
                deleted => deleted.map(drop),
            }
        });
        // Giving up on a delete would leak its object.
        deleted.await.map_err(|error| Error::Later(error.to_string()))
    }

    /// The metadata of every object with these labels. A page can be empty with more to come.
    pub async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Object>, Error> {
        let (api, mut all) = (self.own(kind).await?, Vec::new());
        let mut options = ListParams::default().labels(labels).limit(500);
        loop {
            let page = call(api.list_metadata(&options)).await?;
            all.extend(page.items.into_iter().map(Object::of));
            options.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if options.continue_token.is_none() {
                return Ok(all);
            }
        }
    }
}

/// Only a verdict on the object itself is final. A full quota, a missing right or a missing
/// namespace are all 403 or 404 too, and all can be mended while the run waits.
pub(super) async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let reply = tokio::time::timeout(TIMEOUT, request).await;
    match reply.map_err(|_| Error::Later("Kubernetes did not reply in time".into()))? {
        Ok(reply) => Ok(reply),
        Err(kube::Error::Api(status)) => {
            let words = format!("{:.1000}", status.message.trim());
            let mendable = [
                "exceeded quota",
                "status unknown for quota",
                " cannot ",
                "serviceaccount \"default\" not found",
            ];
            Err(match status.code {
                403 if mendable.iter().any(|sign| words.contains(sign))
                    && !words.contains("denied the request") =>
                {
                    Error::Later(words)
                }
                400 | 403 | 413 | 422 => Error::Refused(format!("Kubernetes refused it: {words}")),
                code => Error::Later(format!("Kubernetes replied {code}: {words}")),
            })
        }
        Err(error) => Err(Error::Later(format!("Kubernetes cannot be reached: {error}"))),
    }
}
