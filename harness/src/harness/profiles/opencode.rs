//! How OpenCode is set up.

use serde_json::json;
use sprag_protocol::model::Dialect;

use super::{Cell, LONGEST_CALL_MS, Wishes};

pub fn equip(cell: &mut Cell, &Wishes { ref model, thinking, stand_in, .. }: &Wishes) {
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
    cell.set(off.map(|name| (name, "1")));
    cell.set([("OPENCODE_CONFIG_CONTENT", config)]);
}
