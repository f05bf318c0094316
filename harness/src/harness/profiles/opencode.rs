//! How OpenCode is set up.

use serde_json::json;
use sprag_protocol::{
    model::{Dialect, Model},
    sandbox::StandIn,
};

/// A held pick is one tool call, and may wait for a person. This is as long as a timer can be.
const LONGEST_CALL_MS: i32 = i32::MAX;

/// The environment that gives it one model, by way of the custodian, and no other traffic.
pub fn environment(
    model: &Model,
    thinking: Option<&str>,
    stand_in: &StandIn,
) -> Vec<(&'static str, String)> {
    let (package, version) = match (model.dialect(), model.provider.as_str()) {
        (Dialect::Anthropic, _) => ("@ai-sdk/anthropic", "/v1"),
        (Dialect::Gemini, _) => ("@ai-sdk/google", "/v1beta"),
        (Dialect::OpenAi, "openai") => ("@ai-sdk/openai", ""),
        (Dialect::OpenAi, _) => ("@ai-sdk/openai-compatible", ""),
    };
    let options = match (thinking, model.dialect()) {
        (None, _) => json!({}),
        (Some(level), Dialect::Anthropic) => {
            json!({ "thinking": { "type": "adaptive" }, "effort": level })
        }
        (Some(level), Dialect::Gemini) => json!({ "thinkingConfig": { "thinkingLevel": level } }),
        (Some(level), Dialect::OpenAi) => json!({ "reasoningEffort": level }),
    };
    let name = format!("{}/{}", model.provider, model.name);
    let config = json!({
        "autoupdate": false,
        "share": "disabled",
        "snapshot": false,
        "model": name,
        "small_model": name,
        "enabled_providers": [model.provider],
        "agent": { "title": { "disable": true } },
        "experimental": { "mcp_timeout": LONGEST_CALL_MS },
        "provider": {
            &model.provider: {
                "npm": package,
                "options": { "baseURL": format!("{}{version}", stand_in.url), "apiKey": stand_in.key },
                "models": { &model.name: { "options": options } },
            },
        },
    });
    let off = [
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_MODELS_FETCH",
    ];
    // OpenCode expands `{env:...}` and `{file:...}` anywhere in this text, a run's input included.
    let config =
        config.to_string().replace("{env:", r"\u007benv:").replace("{file:", r"\u007bfile:");
    off.map(|name| (name, "1".to_owned()))
        .into_iter()
        .chain([("OPENCODE_CONFIG_CONTENT", config)])
        .collect()
}
