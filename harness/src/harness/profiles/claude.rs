//! How Claude Code is set up.

use serde_json::json;

use super::{Cell, LONGEST_CALL_MS, Purpose, Wishes};

/// Its subagents and side requests would otherwise ask for models that the stand-in does not buy.
const MODELS: [&str; 7] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

pub fn equip(cell: &mut Cell, &Wishes { purpose, ref model, thinking, stand_in }: &Wishes) {
    cell.set(MODELS.map(|name| (name, &model.name)));
    cell.set([
        ("ANTHROPIC_BASE_URL", stand_in.url.as_str()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_ERROR_REPORTING", "1"),
        ("DISABLE_TELEMETRY", "1"),
        // Else the menu is hidden until the model searches for it.
        ("ENABLE_TOOL_SEARCH", "false"),
        ("MCP_TOOL_TIMEOUT", &LONGEST_CALL_MS.to_string()),
        ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "0"),
        ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    ]);
    cell.policy.temporary_aliases.push("CLAUDE_CODE_TMPDIR".into());
    cell.set(thinking.map(|level| match level {
        "none" => ("MAX_THINKING_TOKENS", "0"),
        level => ("CLAUDE_CODE_EFFORT_LEVEL", level),
    }));
    match purpose {
        Purpose::Turn { .. } => cell.set([("ANTHROPIC_API_KEY", &stand_in.key)]),
        // With these it opens at its prompt, and asks for no login or approval of the key.
        Purpose::Terminal => {
            cell.set([("ANTHROPIC_AUTH_TOKEN", &stand_in.key)]);
            let trusted = json!({ cell.cwd.to_string_lossy(): { "hasTrustDialogAccepted": true } });
            cell.seed(
                ".claude.json",
                json!({ "hasCompletedOnboarding": true, "projects": trusted }),
            );
        }
    }
}
