//! `deploy` and `doctor`, with stand-ins for `aws` and `cargo` on PATH and for the cluster.

use serde_json::{Value, json};
use sprag_sandbox::kubernetes::kubeconfig;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use super::{ROOT, function_names, template};
use crate::support::{Lab, says};

const URL: &str = "http://127.0.0.1:1";
const CLUSTER: &str = "kubernetes: { namespace: agents, sprag_image: 'sprag:1' }";

async fn account(settings: &str) -> (Lab, MockServer) {
    let (mut lab, cluster) = (Lab::new(), MockServer::start().await);
    let bin = lab.write("bin/.keep", "").with_file_name("");
    for name in ["aws", "cargo"] {
        let stand_in = format!("{ROOT}/tests/e2e/aws/stand-in.sh");
        std::os::unix::fs::symlink(stand_in, bin.join(name)).unwrap();
    }
    lab.set("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    let echo = |request: &Request| {
        let secret = json!({ "metadata": {}, "data": { "token": "cm9sZXMtb3du" } });
        ResponseTemplate::new(200).set_body_json(request.body_json().unwrap_or(secret))
    };
    Mock::given(any()).respond_with(echo).mount(&cluster).await;
    let own = kubeconfig(&cluster.uri(), None, Some("persons-own")).to_string();
    lab.set("KUBECONFIG", lab.write("kubeconfig", &own).display());
    lab.write("sprag.yaml", settings);
    lab.write("functions/wake/Cargo.toml", "");
    lab.write("account/calls", "");
    lab.write(
        "account/get-account-settings",
        r#"{"AccountLimit": {"ConcurrentExecutions": 1000}}"#,
    );
    stack_at(&lab, URL);
    (lab, cluster)
}

fn stack_at(lab: &Lab, url: &str) {
    let outputs = json!([{ "OutputKey": "Url", "OutputValue": url }]);
    let stack = json!({ "Stacks": [{ "StackStatus": "CREATE_COMPLETE", "Outputs": outputs }] });
    lab.write("account/describe-stacks", &stack.to_string());
}

fn held(lab: &Lab, name: &str) -> String {
    std::fs::read_to_string(lab.home.join("account").join(name)).unwrap_or_default()
}

#[tokio::test]
async fn one_command_deploys_everything_and_a_second_stores_only_what_changed() {
    let settings =
        format!("aws: {{ region: eu-west-1, log_days: 7 }}\n{CLUSTER}\nsecrets: {{ npm: [] }}");
    let (mut lab, cluster) = account(&settings).await;
    lab.set("SPRAG_GITHUB_KEY_FILE", lab.write("app.pem", "hush-1\nhush-2\n").display());
    lab.set("SPRAG_SECRET_NPM", "hush-3");
    lab.set("SPRAG_SECRET_UNNAMED", "hush-4");

    lab.sprag(&["deploy"]).await.fails("add `github: {app_id: ID}`");
    lab.write("sprag.yaml", &format!("{settings}\ngithub: {{ app_id: 1 }}"));

    let plan = lab.sprag(&["deploy", "--dry-run"]).await.ok();
    ["cargo lambda build --release", "--arm64", "aws cloudformation deploy", "SPRAG_SECRET_NPM"]
        .iter()
        .for_each(|words| says(&plan, words));
    assert!(
        held(&lab, "calls").is_empty() && cluster.received_requests().await.unwrap().is_empty()
    );

    let printed = lab.sprag(&["deploy"]).await;
    assert!(![&plan, &printed.err, &held(&lab, "calls")].iter().any(|text| text.contains("hush")));
    assert_eq!(printed.ok(), format!("export SPRAG_URL={URL}\nexport SPRAG_TOKEN=first"));
    let calls = held(&lab, "calls");
    let parameters = template()["Parameters"].take();
    parameters.as_object().unwrap().keys().for_each(|name| says(&calls, &format!(" {name}=")));
    function_names().iter().for_each(|name| says(&calls, &format!("--bin {name}")));
    ["LogDays=7", "MemoryMb=512", "KubernetesGroup=sprag:agents", "--region eu-west-1"]
        .iter()
        .for_each(|words| says(&calls, words));
    let stored = ["SPRAG_GITHUB_KEY", "SPRAG_SECRET_NPM", "SPRAG_SECRET_UNNAMED"];
    assert_eq!(stored.map(|name| held(&lab, name)), ["hush-1\nhush-2", "hush-3", ""]);
    let made: Value = serde_json::from_str(&held(&lab, "SPRAG_KUBECONFIG")).unwrap();
    assert_eq!(made["users"][0]["user"], json!({ "token": "roles-own" }));
    says(held(&lab, "settings.json"), r#""namespace":"agents""#);
    let applied = cluster.received_requests().await.unwrap();
    assert!(applied.iter().any(|request| request.url.path().ends_with("/networkpolicies/sprag")));

    lab.write("account/calls", "");
    for (name, value) in [("SPRAG_SECRET_NPM", "new"), ("SPRAG_URL", URL), ("SPRAG_TOKEN", "ci")] {
        lab.set(name, value);
    }
    let again = lab.sprag(&["deploy", "--functions", "target/lambda"]).await.ok();
    assert_eq!(again, format!("export SPRAG_URL={URL}"));
    let calls = held(&lab, "calls");
    let counts = ["cargo ", "s3 mb", "--secret-string"].map(|words| calls.matches(words).count());
    assert_eq!((counts, held(&lab, "SPRAG_SECRET_NPM").as_str()), ([0, 0, 1], "new"));
}

#[tokio::test]
async fn eks_needs_no_secret_and_what_would_fail_later_is_refused_before_the_build() {
    let (mut lab, _cluster) =
        account(&format!("aws: {{ region: us-east-1, eks: prod }}\n{CLUSTER}")).await;
    let eks = |mode: &str, public: bool| {
        let cluster = json!({
            "endpoint": "https://eks.example", "certificateAuthority": { "data": "Q0E=" },
            "accessConfig": { "authenticationMode": mode }, "resourcesVpcConfig": { "endpointPublicAccess": public },
        });
        lab.write("account/describe-cluster", &json!({ "cluster": cluster }).to_string());
    };
    eks("CONFIG_MAP", true);
    lab.sprag(&["deploy"]).await.fails("update-cluster-config");
    eks("API", false);
    lab.sprag(&["deploy"]).await.fails("set `aws.vpc`");
    eks("API", true);
    lab.sprag(&["deploy", "--functions", "nowhere"]).await.fails("nowhere/start/bootstrap.zip");
    assert!(!held(&lab, "calls").contains("cargo"));
    lab.sprag(&["deploy"]).await.ok();
    says(held(&lab, "calls"), "EksCluster=prod");
    says(held(&lab, "eks.json"), "https://eks.example");
    assert_eq!(held(&lab, "SPRAG_KUBECONFIG"), "");

    lab.write("account/refuse-deploy", "");
    lab.sprag(&["deploy"]).await.fails("this failed: aws cloudformation deploy");
    lab.write("account/get-account-settings", r#"{"AccountLimit": {"ConcurrentExecutions": 10}}"#);
    lab.sprag(&["deploy"]).await.fails("set `aws.poll_concurrency` to 0");
    let by_program =
        json!({ "users": [{ "name": "me", "user": { "exec": { "command": "none" } } }] });
    lab.set("SPRAG_KUBECONFIG", by_program);
    for (settings, why) in [
        (format!("aws: {{ region: us-east-1 }}\n{CLUSTER}").as_str(), "names a program or a file"),
        (CLUSTER, "no `aws` section"),
        ("aws: { region: Ohio }", "not a region"),
        ("aws: { region: us-east-1, log_days: 2 }", "`aws.log_days` is one of"),
        ("aws: { region: us-east-1, eks: prod }", "needs a `kubernetes` section"),
    ] {
        lab.write("sprag.yaml", settings);
        lab.sprag(&["deploy"]).await.fails(why);
    }
}

#[tokio::test]
async fn rotation_keeps_one_older_signing_key_and_no_older_admin_token() {
    let (lab, _cluster) = account("aws: { region: us-east-1 }").await;
    let rotate = async |key| lab.sprag(&["deploy", "--rotate", key]).await;
    rotate("signing-key").await.fails("nothing is deployed yet");
    lab.sprag(&["deploy"]).await.ok();
    rotate("signing-key").await.ok();
    let second = held(&lab, "SPRAG_SIGNING_KEY").strip_suffix("\nfirst").unwrap().to_owned();
    rotate("signing-key").await.ok();
    assert_eq!(held(&lab, "SPRAG_SIGNING_KEY").split_once('\n').unwrap().1, second);
    let printed = rotate("admin-token").await.ok();
    assert_eq!(printed, format!("export SPRAG_TOKEN={}", held(&lab, "SPRAG_TOKEN")));
    assert!(!printed.contains("first"));
}

#[tokio::test]
async fn doctor_follows_the_stack_to_its_api_and_prints_each_mend() {
    let (lab, _cluster) = account("aws: { region: us-east-1 }").await;
    says(lab.sprag(&["doctor"]).await.out, "WRONG  stack sprag: there is none; run: sprag deploy");
    lab.sprag(&["deploy"]).await.ok();
    let (_dev, api) = lab.dev(&[]).await;
    stack_at(&lab, &api.url);
    lab.write("account/SPRAG_TOKEN", &api.token);
    lab.write("account/describe-alarms", r#"{"MetricAlarms": []}"#);
    says(lab.sprag(&["doctor"]).await.ok(), "ok     function gate-answer");

    lab.write(
        "sprag.yaml",
        &format!("aws: {{ region: us-east-1 }}\ngithub: {{ app_id: 1 }}\n{CLUSTER}"),
    );
    lab.write("account/SPRAG_TOKEN", "stale");
    lab.write(
        "account/describe-alarms",
        r#"{"MetricAlarms": [{"AlarmDescription": "Timers are late."}]}"#,
    );
    lab.write("account/invoke", r#"{"problem": "Kubernetes replied 401"}"#);
    let printed = lab.sprag(&["doctor"]).await;
    for mend in [
        "set SPRAG_GITHUB_KEY_FILE",
        "WRONG  the cluster, from a function: Kubernetes replied 401",
        "WRONG  alarms: Timers are late.",
        "WRONG  the token",
    ] {
        says(&printed.out, mend);
    }
    assert_eq!(printed.code, Some(1));
}
