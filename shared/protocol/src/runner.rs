//! The programs that can be agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Dialect, Model};

/// The program that takes an agent's turns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// Claude Code, over ACP.
    Claude,
    /// Codex, over ACP.
    Codex,
    /// Gemini CLI, over ACP.
    Gemini,
    /// OpenCode, over ACP.
    Opencode,
    /// Any program that speaks ACP on its standard input and output.
    Acp(Vec<String>),
    /// Any program that reads a prompt from standard input and runs `sprag pick`.
    Command(Vec<String>),
}

impl Runner {
    /// The runners that a workflow names by one word.
    pub const NAMED: [(&str, Self); 4] = [
        ("opencode", Self::Opencode),
        ("claude", Self::Claude),
        ("codex", Self::Codex),
        ("gemini", Self::Gemini),
    ];

    /// The program and its arguments.
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Claude => vec!["claude-agent-acp".into()],
            Self::Codex => vec!["codex-acp".into()],
            Self::Gemini => vec!["gemini".into(), "--acp".into()],
            Self::Opencode => vec!["opencode".into(), "acp".into()],
            Self::Acp(argv) | Self::Command(argv) => argv.clone(),
        }
    }

    /// Whether it cannot work without a model from sprag. An author's own program may need none.
    pub fn needs_model(&self) -> bool {
        !matches!(self, Self::Acp(_) | Self::Command(_))
    }

    /// What to say when `program`, which is one of this runner's, is missing.
    pub fn lacks(&self, program: &str) -> String {
        let packages = match self {
            Self::Claude => {
                "@agentclientprotocol/claude-agent-acp@0.117.1 @anthropic-ai/claude-code@2.1.358"
            }
            Self::Codex => "@agentclientprotocol/codex-acp@2.14.1 @openai/codex@0.177.4",
            Self::Gemini => "@google/gemini-cli@0.72.0",
            Self::Opencode => "opencode-ai@1.19.5",
            Self::Acp(_) | Self::Command(_) => {
                return format!("`{program}` is not on PATH, or is not a program; install it");
            }
        };
        format!("`{program}` is not on PATH; run: npm install --global {packages}")
    }

    /// Reads a model's name, and requires its provider to speak this runner's API.
    pub fn model(&self, text: &str) -> Result<Model, String> {
        let model = Model::parse(text)?;
        let (runner, wanted) = match (self, model.dialect()) {
            (Self::Claude, Dialect::Gemini | Dialect::OpenAi) => ("claude", "anthropic"),
            (Self::Codex, Dialect::Anthropic | Dialect::Gemini) => ("codex", "openai"),
            (Self::Gemini, Dialect::Anthropic | Dialect::OpenAi) => ("gemini", "google"),
            _ => return Ok(model),
        };
        Err(format!(
            "the runner `{runner}` cannot speak to {}; choose a model such as {wanted}/MODEL, or the runner `opencode`",
            model.provider
        ))
    }
}
