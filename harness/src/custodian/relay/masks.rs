//! Keeping secrets out of the transcript.

use std::cmp::Reverse;

use serde_json::Value;
use sprag_protocol::transcript::Body;

const MASK: &str = "[secret]";
/// Anything shorter is a placeholder, and masking it would garble ordinary words.
const SHORTEST: usize = 6;
const SECRET_ENDINGS: [&str; 6] =
    ["_API_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_ACCESS_KEY", "_PRIVATE_KEY"];

/// Longest first.
#[derive(Default)]
pub(super) struct Masks(Vec<String>);

impl Masks {
    /// The secrets that this process was started with.
    pub fn from_environment() -> Self {
        let mut masks = Self::default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("SPRAG_SECRET_")
                || SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
            {
                masks.learn(&value.to_string_lossy());
            }
        }
        masks
    }

    /// Also as it is written inside JSON, which is how tools often show it.
    pub fn learn(&mut self, secret: &str) {
        let (secret, quoted) = (secret.trim(), Value::from(secret.trim()).to_string());
        for form in [secret, &quoted[1..quoted.len() - 1]] {
            if secret.len() >= SHORTEST && !self.0.iter().any(|known| known == form) {
                self.0.push(form.to_owned());
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Takes what is safe to show from the front of a stream's `text`, masked. Unless the stream
    /// has `ended`, what may be the start of a secret stays behind for the next fragment.
    pub fn drain(&self, text: &mut String, ended: bool) -> String {
        let mut starts = [false; 256];
        self.0.iter().for_each(|secret| starts[usize::from(secret.as_bytes()[0])] = true);
        let (mut shown, mut copied, mut at) = (String::new(), 0, 0);
        while at < text.len() {
            let rest = &text.as_bytes()[at..];
            let fits = |secret: &&String| {
                rest.starts_with(secret.as_bytes())
                    || (!ended && secret.as_bytes().starts_with(rest))
            };
            match starts[usize::from(rest[0])].then(|| self.0.iter().find(fits)).flatten() {
                Some(secret) if secret.len() > rest.len() => break,
                Some(secret) => {
                    shown.extend([&text[copied..at], MASK]);
                    at += secret.len();
                    copied = at;
                }
                None => at += 1,
            }
        }
        shown.push_str(&text[copied..at]);
        text.drain(..at);
        shown
    }

    pub fn mask(&self, body: &mut Body) {
        let (texts, value) = body.contents();
        texts.into_iter().for_each(|text| *text = self.drain(text, true));
        value.into_iter().for_each(|value| self.mask_value(value));
    }

    fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.drain(text, true),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.mask_value(&mut field);
                    fields.insert(self.drain(&mut name, true), field);
                }
            }
            _ => {}
        }
    }
}
