//! Checks of a cluster, made with a person's own credentials.

use std::{collections::BTreeSet, time::Duration};

use chrono::Utc;
use serde_json::{Value, json};
use sprag_protocol::sandbox::Health;

use super::{
    Kubernetes,
    api::{Kind, call},
    health, install,
    objects::KEY,
};
use crate::Error;

const PROBE_WITHIN: Duration = Duration::from_secs(180);
const INSTALL: &str = "run: sprag deploy --only kubernetes";

/// What was checked, and what is wrong with it together with the mend.
pub type Finding = (String, Result<(), String>);

fn verdict(checked: Result<Option<String>, Error>) -> Result<(), String> {
    checked.map_err(|error| error.to_string())?.map_or(Ok(()), Err)
}

impl Kubernetes {
    /// Checks access, the installed objects, the storage class, the Secrets and the images.
    pub async fn examine(&self) -> Vec<Finding> {
        let namespace = &self.cluster.namespace;
        let mut findings =
            vec![(format!("namespace {namespace}"), verdict(self.installed().await))];
        if findings[0].1.is_err() {
            return findings;
        }
        findings.push(("the functions' access".into(), verdict(self.access().await)));
        findings.push(("storage class".into(), verdict(self.storage_class().await)));
        let (settings, pod) = (&self.settings, &self.cluster.pod);
        let keys = settings.models.values().map(|provider| &provider.secret);
        let logins = settings.repos.iter().filter_map(|repos| repos.secret.as_ref());
        let sent =
            settings.secrets.iter().filter(|(_, urls)| !urls.is_empty()).map(|(name, _)| name);
        let pull = pod.pull_secrets.iter().flatten().map(|name| (name, ".dockerconfigjson"));
        for (name, key) in
            BTreeSet::from_iter(keys.chain(logins).chain(sent).map(|name| (name, KEY)).chain(pull))
        {
            findings.push((format!("Secret {name}"), verdict(self.secret(name, key).await)));
        }
        let version = format!(
            "git --version && sprag --version | grep -Fx 'sprag {}'",
            env!("CARGO_PKG_VERSION")
        );
        let own = (
            &self.cluster.sprag_image,
            version,
            "set `kubernetes.sprag_image` to an image of this release",
        );
        let work = pod.image.as_ref().map(|image| {
            (
                image,
                "sleep 0.01 && git --version".into(),
                "set `kubernetes.pod.image` to an image with sh, sleep, git, glibc and libgcc",
            )
        });
        for (image, script, mend) in [own].into_iter().chain(work) {
            let probed = self
                .probe(image, &script)
                .await
                .map(|wrong| wrong.map(|why| format!("{why}; {mend}")));
            findings.push((format!("image {image}"), verdict(probed)));
        }
        findings
    }

    async fn read(
        &self,
        version: &str,
        kind: &str,
        name: &str,
        namespaced: bool,
    ) -> Result<Value, Error> {
        Ok(json!(call(self.api.of(version, kind, namespaced).await?.get_opt(name)).await?))
    }

    async fn installed(&self) -> Result<Option<String>, Error> {
        let namespace = self.read("v1", "Namespace", &self.cluster.namespace, false).await?;
        let policy = self.read("networking.k8s.io/v1", "NetworkPolicy", "sprag", true).await?;
        let wanted = install::objects(&self.cluster).pop().unwrap_or_default();
        let wrong = if namespace.is_null() {
            "it does not exist"
        } else if namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
            != "restricted"
        {
            "it does not enforce Pod Security `restricted`"
        } else if policy["spec"] != wanted["spec"] {
            "its NetworkPolicy is missing, or not what the deployment file says"
        } else {
            return Ok(None);
        };
        Ok(Some(format!("{wrong}; {INSTALL}")))
    }

    async fn access(&self) -> Result<Option<String>, Error> {
        let reviews =
            self.api.of("authorization.k8s.io/v1", "LocalSubjectAccessReview", true).await?;
        let role = install::objects(&self.cluster)
            .into_iter()
            .find(|one| one["kind"] == "Role")
            .unwrap_or_default();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        for rule in list(&role["rules"]) {
            for (resource, verb) in list(&rule["resources"])
                .iter()
                .flat_map(|one| list(&rule["verbs"]).into_iter().map(move |verb| (one, verb)))
            {
                let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "LocalSubjectAccessReview", "metadata": {}, "spec": {
                    "groups": [install::group(&self.cluster)],
                    "resourceAttributes": { "namespace": self.cluster.namespace, "resource": resource, "verb": verb },
                } });
                let review = serde_json::from_value(review).expect("it is an object");
                if call(reviews.create(&Default::default(), &review)).await?.data["status"]["allowed"]
                    != true
                {
                    return Ok(Some(format!("they cannot {verb} {resource}; {INSTALL}")));
                }
            }
        }
        Ok(None)
    }

    async fn storage_class(&self) -> Result<Option<String>, Error> {
        let classes = call(
            self.api
                .of("storage.k8s.io/v1", "StorageClass", false)
                .await?
                .list(&Default::default()),
        )
        .await?;
        let chosen = self.cluster.pod.storage_class.as_ref();
        let serves = |class: &kube::api::DynamicObject| match chosen {
            Some(_) => class.metadata.name.as_ref() == chosen,
            None => {
                json!(class.metadata.annotations)["storageclass.kubernetes.io/is-default-class"]
                    == "true"
            }
        };
        let names: Vec<_> =
            classes.iter().filter_map(|class| class.metadata.name.as_deref()).collect();
        let wrong = chosen.map_or("the cluster has no default".to_owned(), |name| {
            format!("there is no `{name}`")
        });
        Ok((!classes.iter().any(serves)).then(|| {
            format!("{wrong}; set `kubernetes.pod.storage_class` to one of: {}", names.join(", "))
        }))
    }

    async fn secret(&self, name: &str, key: &str) -> Result<Option<String>, Error> {
        let (secret, namespace) =
            (self.read("v1", "Secret", name, true).await?, &self.cluster.namespace);
        let make = match key {
            KEY => format!("generic {name} --from-file={KEY}=FILE"),
            _ => format!("docker-registry {name} --from-file={key}=FILE"),
        };
        let wrong = if secret.is_null() {
            "it does not exist".to_owned()
        } else {
            format!("it has no key `{key}`")
        };
        Ok(secret["data"][key]
            .is_null()
            .then(|| format!("{wrong}; run: kubectl --namespace {namespace} create secret {make}")))
    }

    /// Runs `script` in a pod of `image`, which is the only sure way to know that it can be pulled.
    async fn probe(&self, image: &str, script: &str) -> Result<Option<String>, Error> {
        let size = json!({ "cpu": "100m", "memory": "128Mi" });
        let container = json!({ "name": "probe", "image": image, "command": ["sh", "-c", script], "resources": { "limits": size } });
        let pod = self.restricted(
            json!({ "generateName": "sprag-doctor-" }),
            &self.cluster.pod,
            vec![container],
        );
        let Some(made) = self.api.create(Kind::Pod, &pod).await? else {
            return Ok(Some("its name was taken".into()));
        };
        let (name, mut last) = (made.text("/metadata/name"), "it did not start in time".to_owned());
        let watch = async {
            while let Some(pod) = self.api.get(Kind::Pod, name).await? {
                let exit =
                    &pod.0["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"];
                match health::pod(&pod, Utc::now()) {
                    _ if exit == 0 => return Ok(None),
                    Health::Running => {}
                    Health::Waiting(why) => last = why,
                    Health::Gone(why) | Health::Broken(why) | Health::Lost(why) => {
                        return Ok(Some(why));
                    }
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(Some("its pod was deleted".to_owned()))
        };
        let found = tokio::time::timeout(PROBE_WITHIN, watch).await;
        self.api.delete(Kind::Pod, name, None, true).await?;
        found.unwrap_or(Ok(Some(last)))
    }
}
