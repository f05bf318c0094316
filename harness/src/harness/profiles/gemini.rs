//! How Gemini CLI is set up.

use serde_json::json;
use sprag_protocol::model::Model;

use super::{Cell, LONGEST_CALL_MS, Purpose, Wishes};
use crate::channel::{SECRET_VARIABLE, URL_VARIABLE};

/// The custodian sees to its model and its thinking.
pub fn equip(cell: &mut Cell, &Wishes { purpose, ref model, stand_in, .. }: &Wishes) {
    let passed_on = |name| format!("${name}");
    let settings = json!({
        "general": {
            "enableAutoUpdate": false,
            "enableAutoUpdateNotification": false,
            "sessionRetention": { "enabled": false },
        },
        "privacy": { "usageStatisticsEnabled": false },
        "telemetry": { "enabled": false },
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "model": { "disableLoopDetection": true },
        // A confined program cannot open a further terminal.
        "tools": { "shell": { "enableInteractiveShell": false } },
        "mcpServers": { "sprag": {
            "command": "$SPRAG_MENU",
            "args": ["menu"],
            "env": {
                URL_VARIABLE: passed_on(URL_VARIABLE),
                SECRET_VARIABLE: passed_on(SECRET_VARIABLE),
            },
            "timeout": LONGEST_CALL_MS,
            "trust": true,
        } },
    });
    if let Purpose::Turn { menu } = purpose {
        cell.set([("SPRAG_MENU", menu)]);
    }
    cell.seed(".gemini/settings.json", settings);
    cell.set([
        ("GEMINI_API_KEY", stand_in.key.as_str()),
        ("GEMINI_CLI_NO_RELAUNCH", "true"),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
        ("GEMINI_MODEL", &model.name),
        ("GOOGLE_GEMINI_BASE_URL", &stand_in.url),
    ]);
}

/// There is no menu outside a turn.
pub fn terminal(_: &Model) -> Vec<String> {
    vec!["gemini".into(), "--allowed-mcp-server-names=none".into()]
}
