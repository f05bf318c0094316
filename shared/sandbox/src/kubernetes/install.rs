//! The objects that a cluster needs before any run.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use sprag_protocol::settings::Cluster;

use super::{Kubernetes, api::call};
use crate::Error;

const MANIFEST: &str = include_str!("../../../../infra/kubernetes/sprag.yaml");

/// The group that the role is bound to.
pub fn group(cluster: &Cluster) -> String {
    format!("sprag:{}", cluster.namespace)
}

/// The manifest's objects, for this cluster's namespace and egress ranges.
pub fn objects(cluster: &Cluster) -> Vec<Value> {
    let read = |text| serde_saphyr::from_str::<Value>(text).expect("the manifest is YAML");
    let mut objects: Vec<_> = MANIFEST.split("\n---\n").map(read).collect();
    let namespace = json!(cluster.namespace);
    for object in &mut objects {
        let key = if object["kind"] == "Namespace" { "name" } else { "namespace" };
        object["metadata"][key] = namespace.clone();
        if object["kind"] == "RoleBinding" {
            object["subjects"][0]["namespace"] = namespace.clone();
            object["subjects"][1]["name"] = group(cluster).into();
        } else if let Some(Value::Array(allowed)) = object.pointer_mut("/spec/egress/1/to") {
            allowed
                .extend(cluster.egress.iter().map(|range| json!({ "ipBlock": { "cidr": range } })));
        }
    }
    objects
}

impl Kubernetes {
    /// Applies [`objects`].
    pub async fn install(&self) -> Result<(), Error> {
        for object in objects(&self.cluster) {
            let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
                .map(|pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
            let api = self.api.of(version, kind, kind != "Namespace").await?;
            call(api.patch(name, &PatchParams::apply("sprag").force(), &Patch::Apply(&object)))
                .await?;
        }
        Ok(())
    }
}
