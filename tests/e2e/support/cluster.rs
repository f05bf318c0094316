//! A namespace of a test's own, in the cluster that `SPRAG_TEST_KUBECONFIG` names.
//!
//! That cluster has the images `localhost/sprag:test` and `localhost/agents:test`, and its pods
//! reach this machine at `SPRAG_TEST_HOST_IP`.

use std::ops::Deref;

use serde_json::{Value, json};
use tokio::process::Child;
use wiremock::MockServer;

use super::{
    Lab, Printed, eventually,
    hosts::{self, GIT_PASSWORD, REGISTRY_TOKEN},
    model::{KEY, Line, Model},
};

pub struct Cluster {
    pub lab: Lab,
    pub model: Model,
    /// Of the git host and the registry.
    pub url: String,
    pub namespace: String,
    dev: Option<Child>,
    _hosts: MockServer,
}

impl Deref for Cluster {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Cluster {
    /// Installs sprag as its manual says, and serves it with no more than its own role's rights.
    pub async fn new(script: impl IntoIterator<Item = Line>) -> Self {
        let given = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
        let mut lab = Lab::new();
        lab.host = given("SPRAG_TEST_HOST_IP");
        lab.set("KUBECONFIG", given("SPRAG_TEST_KUBECONFIG"));
        let (model, hosts) = (Model::serve(&mut lab, script).await, hosts::serve(&lab).await);
        lab.env.retain(|(name, _)| !name.starts_with("SCRIPTED_"));
        let (url, namespace) =
            (hosts.uri(), format!("test-{:.8}", uuid::Uuid::new_v4().to_string()));
        let settings = json!({
            "kubernetes": {
                "namespace": namespace, "sprag_image": "localhost/sprag:test", "pull_policy": "Never", "idle_seconds": 0,
                "pod": { "image": "localhost/agents:test", "cpu": "400m", "memory": "1Gi" },
                "egress": [format!("{}/32", lab.host)],
            },
            "models": { "scripted": { "secret": "model", "url": model.url() } },
            "prices": { "scripted/m": { "input": 10, "output": 100 } },
            "repos": [{ "url": format!("{url}/git"), "secret": "git" }],
            "secrets": { "registry": [format!("{url}/registry")] },
        });
        lab.write("sprag.yaml", &settings.to_string());
        lab.sprag(&["deploy", "--only", "kubernetes"]).await.ok();
        let mut cluster = Self { lab, model, url, namespace, dev: None, _hosts: hosts };
        for (name, value) in [("model", KEY), ("git", GIT_PASSWORD), ("registry", REGISTRY_TOKEN)] {
            cluster
                .kubectl(&format!("create secret generic {name} --from-literal=token={value}"))
                .await;
        }
        let mut own: Value =
            serde_json::from_str(&cluster.kubectl("config view --minify --flatten -o json").await)
                .unwrap();
        own["users"][0]["user"] = json!({ "token": cluster.kubectl("create token sprag").await });
        cluster.write("role.kubeconfig", &own.to_string());
        cluster.restart().await;
        cluster
    }

    pub async fn restart(&mut self) {
        if let Some(mut dev) = self.dev.take() {
            dev.kill().await.unwrap();
        }
        let before = self.lab.env.clone();
        self.lab.set("KUBECONFIG", "role.kubeconfig");
        self.dev =
            Some(self.lab.dev(&["--sandbox", "kubernetes", "--advertise", &self.lab.host]).await.0);
        self.lab.env = before;
    }

    pub async fn kubectl(&self, arguments: &str) -> String {
        self.kubectl_with(&arguments.split(' ').collect::<Vec<_>>()).await.ok()
    }

    pub async fn kubectl_with(&self, arguments: &[&str]) -> Printed {
        Printed::of(
            self.program("kubectl")
                .args(["--namespace", &self.namespace])
                .args(arguments)
                .spawn()
                .unwrap(),
        )
        .await
    }

    pub fn repos(&self) -> String {
        format!("repos={}/git/app", self.url)
    }

    /// The name of a run's pod and claim.
    pub async fn pod(&self, run: &str) -> String {
        let run = self.sprag(&["status", run, "--json"]).await.json();
        run["workspaces"][0]["pod"].as_str().unwrap().split_once('/').unwrap().1.to_owned()
    }

    pub async fn evict(&self, pod: &str) {
        self.write(
            "eviction.json",
            &json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } })
                .to_string(),
        );
        self.kubectl(&format!(
            "create --raw /api/v1/namespaces/{}/pods/{pod}/eviction -f eviction.json",
            self.namespace
        ))
        .await;
    }

    /// Waits until sprag has no object of these kinds.
    pub async fn has_no(&self, kinds: &str) {
        let list = format!("get {kinds} -l app.kubernetes.io/managed-by=sprag -o name");
        eventually(&format!("no {kinds}"), async || {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            self.kubectl(&list).await.is_empty().then_some(())
        })
        .await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let kubectl = |arguments: &[&str]| {
            self.program("kubectl")
                .args(["--namespace", &self.namespace])
                .args(arguments)
                .as_std_mut()
                .output()
        };
        if std::thread::panicking() {
            for arguments in
                [&["get", "pods,pvc"][..], &["logs", "--all-containers", "-l", "sprag.dev/run"]]
            {
                eprintln!("{}", String::from_utf8_lossy(&kubectl(arguments).unwrap().stdout));
            }
        }
        let _ = kubectl(&["delete", "namespace", &self.namespace, "--wait=false"]);
    }
}
