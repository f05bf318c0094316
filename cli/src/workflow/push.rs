//! Sending workflows to a deployment.

use anyhow::bail;
use sprag_chart::{Definition, Mistakes};
use sprag_client::{Call, Method};
use sprag_protocol::api::{self, BUNDLE_TYPE};

use super::{Source, check};
use crate::{
    deployment::{Deployment, segment},
    pairs::Pair,
    print,
};

fn upload(method: Method, path: String, definition: &Definition) -> Call {
    Call::new(
        method,
        path,
        BUNDLE_TYPE,
        serde_json::to_vec(&definition.bundle).expect("a bundle encodes"),
    )
}

/// Pushes nothing unless every file is fit to run.
pub async fn push(
    deployment: &Deployment,
    files: &[String],
    params: &[Pair],
    json: bool,
) -> anyhow::Result<()> {
    let mut definitions: Vec<Definition> = Vec::new();
    for file in files {
        let source = Source::open(file)?;
        let definition = source.runnable(source.typed(params)?)?;
        if definitions.iter().any(|other| other.root().name == definition.root().name) {
            bail!(
                "two of these files are named `{}`; give {file} another `name`",
                definition.root().name
            );
        }
        check::warn(&source.located(Mistakes(definition.examine().warnings)).0);
        definitions.push(definition);
    }
    for definition in definitions {
        let path = format!("/v1/workflows/{}", segment(&definition.root().name));
        let pushed: api::Workflow = deployment.send(upload(Method::PUT, path, &definition)).await?;
        if json { print::json(&pushed) } else { say!("{} {}", pushed.name, pushed.hash) }
    }
    Ok(())
}

/// Stores a definition without naming it, so that running a file never changes what is pushed.
pub async fn store(
    deployment: &Deployment,
    definition: &Definition,
) -> anyhow::Result<api::Workflow> {
    deployment.send(upload(Method::POST, "/v1/definitions".into(), definition)).await
}
