//! How Codex is set up.

use agent_client_protocol::v1::schema::SessionInfoUpdate;
use serde_json::json;
use sprag_protocol::model::Model;

use super::{Cell, LONGEST_CALL_MS, Purpose, Wishes};
use crate::channel::{SECRET_VARIABLE, URL_VARIABLE};

/// The provider's name never changes, since a conversation cannot go on under another. Codex's own
/// sandbox cannot be set up inside sprag's.
const SETTINGS: &str = r#"model_provider = "sprag"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.plugins = false

[model_providers.sprag]
name = "sprag"
env_key = "SPRAG_MODEL_KEY"
wire_api = "responses"
"#;

pub fn equip(cell: &mut Cell, &Wishes { purpose, ref model, thinking, stand_in }: &Wishes) {
    // A JSON string is a TOML string too.
    let mut settings = format!("{SETTINGS}base_url = {}\n", json!(stand_in.url));
    let mut session = json!({ "model": model.name });
    if let Some(level) = thinking {
        session["model_reasoning_effort"] = level.into();
    }
    match purpose {
        Purpose::Turn { menu } => {
            session["mcp_servers"] = json!({ "sprag": {
                "command": menu,
                "args": ["menu"],
                "env_vars": [URL_VARIABLE, SECRET_VARIABLE],
                "required": true,
                "startup_timeout_sec": 120,
                "tool_timeout_sec": LONGEST_CALL_MS / 1000,
                // Else newer models reach it only from a script, which does not wait for a call.
                "omit_tools_from": ["deferred", "code_mode"],
                "default_tools_approval_mode": "approve",
            } });
        }
        Purpose::Terminal => {
            settings += &format!("\n[projects.{}]\ntrust_level = \"trusted\"\n", json!(cell.cwd));
        }
    }
    cell.seed(".codex/config.toml", settings);
    cell.set([
        ("CODEX_CONFIG", session.to_string().as_str()),
        ("INITIAL_AGENT_MODE", "agent-full-access"),
        ("NO_BROWSER", "1"),
        ("SPRAG_MODEL_KEY", &stand_in.key),
    ]);
}

/// Its background server cannot start under confinement.
pub fn terminal(model: &Model) -> Vec<String> {
    vec!["codex".into(), "--no-daemon".into(), format!("--model={}", model.name)]
}

/// Whether this says that the model failed. Codex then ends the prompt as if all were well.
pub fn failed(update: &SessionInfoUpdate) -> bool {
    let codex = update.meta.as_ref().and_then(|meta| meta.get("codex"));
    codex.is_some_and(|codex| codex["threadStatus"]["type"] == "systemError")
}
