//! Reaching into a pod, with a person's own credentials. The functions never do.

use kube::{
    Api, Client,
    api::{AttachParams, AttachedProcess},
};

/// Runs `argv` in the work container of `pod`, which is `namespace/name`, with its input and
/// output piped. An error also says whether it is worth trying again.
pub async fn exec(
    client: Client,
    pod: &str,
    argv: Vec<String>,
) -> Result<AttachedProcess, (String, bool)> {
    let (namespace, name) = pod.split_once('/').unwrap_or_default();
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client, namespace);
    let options = AttachParams::default().container("work").stdin(true).stderr(false);
    pods.exec(name, argv, &options).await.map_err(|error| {
        let words = error.to_string();
        let refused = ["401", "403"].iter().any(|status| words.contains(status));
        (words, !refused && !matches!(error, kube::Error::Service(_) | kube::Error::Auth(_)))
    })
}
