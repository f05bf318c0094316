//! The template, and the commands that deploy it. No test here reaches AWS.

mod deploy;
pub mod roles;
mod template;

use serde_json::Value;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub fn template() -> Value {
    let text = std::fs::read_to_string(format!("{ROOT}/infra/template.yaml")).unwrap();
    serde_saphyr::from_str(&text).unwrap()
}

/// A name as the template's logical ids have it: `gate-answer` is `GateAnswer`.
pub fn logical(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase()).collect()
}

/// The names of the template's functions.
pub fn function_names() -> Vec<String> {
    let template = template();
    let resources = template["Resources"].as_object().unwrap().values();
    let zips = resources.filter_map(|resource| resource["Properties"]["CodeUri"].as_str());
    zips.map(|zip| zip.rsplit('/').nth(1).unwrap().to_owned()).collect()
}
