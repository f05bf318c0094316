//! Runners, and the providers that serve their models.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// The wire format of a provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Anthropic's messages.
    Anthropic,
    /// Google's generateContent.
    Gemini,
    /// OpenAI's, which every other provider is taken to speak.
    OpenAi,
}

/// A model, written `provider/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// Who serves it.
    pub provider: String,
    /// What the provider calls it.
    pub name: String,
}

/// Where a provider is and the key to it. Only a custodian holds one.
#[derive(Clone)]
pub struct Credential {
    /// The API's address, without a trailing slash.
    pub url: String,
    /// The key.
    pub key: String,
}

impl Model {
    /// Reads `provider/name`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let plain =
            |word: &str| word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        match text.split_once('/') {
            Some((provider, name))
                if plain(provider) && !provider.is_empty() && !name.is_empty() =>
            {
                Ok(Self { provider: provider.to_ascii_lowercase(), name: name.to_owned() })
            }
            _ => Err(format!(
                "the model `{text}` names no provider; write it as PROVIDER/MODEL, such as anthropic/claude-sonnet-4-5"
            )),
        }
    }

    /// The format that its provider speaks.
    pub fn dialect(&self) -> Dialect {
        match self.provider.as_str() {
            "anthropic" => Dialect::Anthropic,
            "google" => Dialect::Gemini,
            _ => Dialect::OpenAi,
        }
    }

    /// The environment variables that hold its provider's key and address.
    pub fn variables(&self) -> (String, String) {
        let stem = match self.provider.as_str() {
            "google" => "GEMINI".to_owned(),
            other => other.to_ascii_uppercase().replace('-', "_"),
        };
        (format!("{stem}_API_KEY"), format!("{stem}_BASE_URL"))
    }

    /// Looks up its provider's credential in this process's environment. An error is the mend.
    pub fn credential(&self) -> Result<Credential, String> {
        let read = |name: &str| {
            let value = std::env::var(name).ok()?.trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        let (key_name, url_name) = self.variables();
        let provider = &self.provider;
        let usual = match provider.as_str() {
            "anthropic" => Some("https://api.anthropic.com"),
            "google" => Some("https://generativelanguage.googleapis.com"),
            "openai" => Some("https://api.openai.com/v1"),
            "openrouter" => Some("https://openrouter.ai/api/v1"),
            _ => None,
        };
        let url = read(&url_name).or(usual.map(str::to_owned)).ok_or_else(|| {
            format!(
                "`{provider}` is not anthropic, google, openai or openrouter; for another provider \
                 with OpenAI's API, run: export {url_name}=https://.../v1 {key_name}=..."
            )
        })?;
        let key = read(&key_name)
            .ok_or_else(|| format!("there is no key for {provider}; run: export {key_name}=..."))?;
        if self.dialect() == Dialect::Anthropic && key.starts_with("sk-ant-oat") {
            return Err(format!(
                "{key_name} holds a Claude subscription's token, which Anthropic does not allow other products to use; set it to an API key"
            ));
        }
        Ok(Credential { url: url.trim_end_matches('/').to_owned(), key })
    }
}
