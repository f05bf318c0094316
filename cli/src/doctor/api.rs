//! Checks of a deployment from outside, none of which changes anything.

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use sprag_client::Call;
use sprag_sandbox::kubernetes::Finding;

use super::finding;

const NO_RUN: &str = "/v1/runs/00000000-0000-4000-8000-000000000000";

pub async fn examine(url: &str, token: &str) -> Vec<Finding> {
    let what = format!("the API at {url}");
    let client = match crate::deployment::client_for(url) {
        Ok(client) => client,
        Err(error) => return vec![finding(what, Err(error))],
    };
    let get = async |path| anyhow::Ok(client.send::<Value>(url, token, &Call::get(path)).await?);
    let mut findings = vec![finding(what, get("/healthz").await.map(drop))];
    if findings[0].1.is_err() {
        return findings;
    }
    findings.push(finding("the token and the table", get("/v1/runs?limit=1").await.map(drop)));
    if findings[1].1.is_ok() {
        findings.push(finding("release", get("/v1/openapi.json").await.and_then(same_release)));
    }
    let post = |path: String| Call::post(path, &json!({}));
    let functions = [
        ("start", post("/v1/workflows/none/runs".into())),
        ("pick", post(format!("{NO_RUN}/turns/1/picks"))),
        ("poll", Call::get(NO_RUN)),
        ("gate-answer", post(format!("{NO_RUN}/gates/none"))),
        ("report", post(format!("{NO_RUN}/reports"))),
    ];
    for (name, call) in functions {
        // Refusing a token takes the function, its role and its keys.
        let refused = async {
            match client.send::<Value>(url, "not-a-token", &call).await {
                Err(error) if error.status() == Some(401) => Ok(()),
                Err(error) => bail!("{error}; read its log"),
                Ok(_) => bail!("it let in a wrong token; is this address sprag's?"),
            }
        };
        findings.push(finding(format!("function {name}"), refused.await));
    }
    findings
}

fn same_release(openapi: Value) -> anyhow::Result<()> {
    let (deployed, own) = (&openapi["info"]["version"], env!("CARGO_PKG_VERSION"));
    ensure!(
        deployed == own,
        "the functions are {deployed} and this command is \"{own}\"; install that release, or deploy this one"
    );
    Ok(())
}
