//! `init`.

use std::path::Path;

use anyhow::{Context, bail};
use serde_json::json;
use sprag_chart::{Definition, schema};
use sprag_protocol::api::Bundle;

const WORKFLOW: &str = include_str!("starter.yaml");
const SCENARIOS: &str = include_str!("starter.test.yaml");
const SCHEMA: &str = "workflow.schema.json";

/// Never replaces a file, not even an older schema, which may be another tool's.
pub fn init(name: &str) -> anyhow::Result<()> {
    let name = name.strip_suffix(".yaml").unwrap_or(name);
    let plain = sprag_chart::parse_value(name) == Some(json!(name));
    let written = if plain { name.to_owned() } else { json!(name).to_string() };
    let workflow = format!(
        "# yaml-language-server: $schema={SCHEMA}\n{}",
        WORKFLOW.replacen("hello", &written, 1)
    );
    if let Err(mistakes) = Definition::compile(&Bundle::of(name, &workflow)) {
        bail!("`{name}` will not do: {}", mistakes.0[0].message);
    }
    let mut files =
        vec![(format!("{name}.yaml"), workflow.as_str()), (format!("{name}.test.yaml"), SCENARIOS)];
    if let Some((file, _)) = files.iter().find(|(file, _)| Path::new(file).exists()) {
        bail!("{file} is already there; give another name, as in `sprag init NAME`");
    }
    files.extend((!Path::new(SCHEMA).exists()).then(|| (SCHEMA.to_owned(), schema::TEXT)));
    for (file, text) in files {
        std::fs::write(&file, text).with_context(|| format!("cannot write {file}"))?;
        say!("{file}");
    }
    tell!("Next: sprag check {name}.yaml, sprag test, sprag run {name}.yaml");
    Ok(())
}
