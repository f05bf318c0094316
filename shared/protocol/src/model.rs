//! Models, and the providers that serve them.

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
