//! Checks of the stack, made with a person's own AWS credentials.

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use sprag_protocol::settings::{Aws, Settings};
use sprag_sandbox::kubernetes::Finding;

use super::finding;
use crate::{
    deploy::{
        stack::Stack,
        tools::Tools,
        vault::{ADMIN_TOKEN, GITHUB, Vault},
    },
    print::plain,
};

/// Also returns the API's address and admin token, where those can be read.
pub async fn examine(settings: &Settings, aws: &Aws) -> (Vec<Finding>, Option<(String, String)>) {
    let tools = &Tools { aws, dry_run: false };
    let (what, vault) = (format!("stack {}", settings.name), Vault { tools, settings });
    let described = Stack { tools, settings }.describe().await;
    let described = match described.and_then(|it| it.context("there is none; run: sprag deploy")) {
        Ok(described) => described,
        Err(error) => return (vec![finding(what, Err(error))], None),
    };
    let mut findings = vec![finding(what, settled(&described))];
    for name in GITHUB.into_iter().filter(|_| settings.github.is_some()) {
        let mend = format!("there is none; set {name}_FILE and run: sprag deploy --only secrets");
        let found = vault.has(name).await.and_then(|has| has.then_some(()).context(mend));
        findings.push(finding(format!("secret {name}"), found));
    }
    if settings.kubernetes.is_some() {
        findings.push(finding("the cluster, from a function", reach(tools, &settings.name).await));
    }
    findings.push(finding("alarms", quiet(tools, &settings.name).await));
    let token = vault.get(ADMIN_TOKEN).await.ok().flatten();
    (findings, Stack::url(&described).map(|url| (url.to_owned(), token.unwrap_or_default())))
}

fn settled(described: &Value) -> anyhow::Result<()> {
    let name = plain(&described["StackName"]);
    match plain(&described["StackStatus"]).as_str() {
        "CREATE_COMPLETE" | "UPDATE_COMPLETE" => Ok(()),
        status => bail!(
            "it is {status}; for why, run: aws cloudformation describe-stack-events --stack-name {name}"
        ),
    }
}

/// Only a function can tell whether its credentials and its network reach the cluster.
async fn reach(tools: &Tools<'_>, name: &str) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let [event, reply] = ["event", "reply"].map(|name| folder.path().join(name));
    std::fs::write(&event, r#"{"doctor": true}"#)?;
    let (function, event) = (format!("{name}-wake"), format!("fileb://{}", event.display()));
    let values = [&function, "--payload", &event, &reply.to_string_lossy()];
    let called = tools.ask(tools.aws("lambda invoke --function-name", &values)).await?;
    let reply: Value = serde_json::from_slice(&std::fs::read(reply)?)?;
    ensure!(called["FunctionError"].is_null(), "`wake` failed: {}", plain(&reply["errorMessage"]));
    reply["problem"].as_str().map_or(Ok(()), |problem| {
        Err(anyhow!(
            "{problem}; check that Lambda can reach the cluster's API, and run: sprag deploy"
        ))
    })
}

async fn quiet(tools: &Tools<'_>, name: &str) -> anyhow::Result<()> {
    let ask = "cloudwatch describe-alarms --state-value ALARM --alarm-name-prefix";
    let ringing = tools.ask(tools.aws(ask, &[&format!("sprag/{name}/")])).await?;
    let ringing = ringing["MetricAlarms"].as_array().into_iter().flatten();
    let said: Vec<_> = ringing.map(|alarm| plain(&alarm["AlarmDescription"])).collect();
    ensure!(said.is_empty(), "{}", said.join(" "));
    Ok(())
}
