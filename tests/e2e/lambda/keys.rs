//! Secrets, their rotation, and signing in to a cluster.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;
use sprag_protocol::{SandboxId, WorkspaceId};
use sprag_sandbox::kubernetes::kubeconfig;
use sprag_service::Tokens;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::emulator::Emulator;
use crate::support::{Api, eventually, says};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_warm_function_reads_keys_when_needed_and_takes_new_ones_on_sight() {
    let aws = Emulator::start(&["manage", "poll", "wake"]).await;
    aws.api.with_token("").get("/healthz").await.expect(200);
    assert!(!aws.account.callers("secretsmanager").contains("manage"));
    let admits = async |api: &Api, path: &str| api.get(path).await.status != 401;
    let comes_to_admit = async |api: &Api, path: &str| {
        eventually("the new key", async || admits(api, path).await.then_some(())).await;
    };

    aws.api.get("/v1/runs").await.expect(200);
    aws.account.store("SPRAG_TOKEN", "newer");
    comes_to_admit(&aws.api.with_token("newer"), "/v1/runs").await;
    assert!(!admits(&aws.api, "/v1/runs").await);

    let run = uuid::Uuid::new_v4().to_string();
    let (path, sandbox) =
        (format!("/v1/runs/{run}/orders"), SandboxId { workspace: WorkspaceId(1), generation: 1 });
    let [one, two, three] = ["one", "two", "three"].map(|key| {
        aws.api.with_token(&Tokens::new("", key).for_sandbox(run.parse().unwrap(), sandbox))
    });
    for (keys, newest, first_is_good) in
        [("one", &one, true), ("two\none", &two, true), ("three\ntwo", &three, false)]
    {
        aws.account.store("SPRAG_SIGNING_KEY", keys);
        comes_to_admit(newest, &path).await;
        assert_eq!(admits(&one, &path).await, first_is_good, "{keys}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_function_signs_in_to_eks_as_its_role_and_to_any_other_cluster_by_a_secret() {
    let (mut aws, cluster) = (Emulator::start(&["wake"]).await, MockServer::start().await);
    let empty = ResponseTemplate::new(200).set_body_json(json!({ "metadata": {}, "items": [] }));
    Mock::given(any()).respond_with(empty).mount(&cluster).await;
    aws.env.remove("SPRAG_LOCAL");
    for (name, value) in [("SPRAG_URL", "http://127.0.0.1:1"), ("AWS_SESSION_TOKEN", "a+b/c=")] {
        aws.env.insert(name.into(), value.into());
    }
    let try_with = async |aws: &mut Emulator, eks: Option<&str>| {
        let settings = json!({ "aws": { "region": "us-east-1", "eks": eks }, "kubernetes": { "sprag_image": "s" } });
        let file = aws.lab.write("opt/settings.json", &settings.to_string());
        aws.env.insert("SPRAG_SETTINGS".into(), file.display().to_string());
        aws.replace("wake").await;
        aws.invoke("wake", json!({ "doctor": true })).await["problem"].take()
    };
    let bearer = async || {
        let last = cluster.received_requests().await.unwrap().pop().unwrap();
        last.headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap().to_owned()
    };

    aws.lab.write("opt/eks.json", &kubeconfig(&cluster.uri(), None, None).to_string());
    assert!(try_with(&mut aws, Some("prod")).await.is_null());
    let signed = BASE64_URL_SAFE_NO_PAD.decode(bearer().await.strip_prefix("k8s-aws-v1.").unwrap());
    let url = url::Url::parse(str::from_utf8(&signed.unwrap()).unwrap()).unwrap();
    let query: BTreeMap<_, _> = url.query_pairs().collect();
    assert_eq!(url.host_str(), Some("sts.us-east-1.amazonaws.com"));
    assert_eq!(
        ["Action", "X-Amz-SignedHeaders", "X-Amz-Security-Token", "X-Amz-Expires"]
            .map(|name| &*query[name]),
        ["GetCallerIdentity", "host;x-k8s-aws-id", "a+b/c=", "60"]
    );
    assert!(aws.account.callers("KUBECONFIG").is_empty());

    says(try_with(&mut aws, None).await, "has no kubeconfig");
    aws.account
        .store("SPRAG_KUBECONFIG", &kubeconfig(&cluster.uri(), None, Some("own")).to_string());
    assert!(try_with(&mut aws, None).await.is_null());
    assert_eq!(bearer().await, "own");
}
