//! What GitHub sends: [`verify`] the raw body, take its [`payload`], then [`Delivery::read`] that.

mod delivery;
mod signal;

pub use delivery::{Delivery, Identity, Sender};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;
pub use signal::{Kind, Signal};

use crate::text;

/// The body is neither a JSON object, nor a form with one in `payload`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the body is neither a JSON object nor a form with one in `payload`")]
pub struct Malformed;

/// Whether `X-Hub-Signature-256` is this body's under one of the secrets, in constant time. An
/// empty secret proves nothing, and matches nothing.
pub fn verify(secrets: &[impl AsRef<str>], signature: Option<&str>, body: &[u8]) -> bool {
    let Some(tag) = signature.and_then(|header| hex::decode(header.strip_prefix("sha256=")?).ok())
    else {
        return false;
    };
    let secrets = secrets.iter().map(AsRef::as_ref).filter(|secret| !secret.is_empty());
    secrets.fold(false, |any, secret| any | mac(secret, body).verify_slice(&tag).is_ok())
}

/// The `X-Hub-Signature-256` that GitHub would send with this body.
pub fn sign(secret: &str, body: &[u8]) -> String {
    format!("sha256={}", hex::encode(mac(secret, body).finalize().into_bytes()))
}

fn mac(secret: &str, body: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes any key").chain_update(body)
}

/// The payload of a JSON or a form body. The bytes say which, since headers are not signed.
pub fn payload(body: &[u8]) -> Result<Value, Malformed> {
    let from_form = || {
        let fields: Vec<(String, String)> = serde_urlencoded::from_bytes(body).ok()?;
        serde_json::from_str(&fields.iter().find(|(name, _)| name == "payload")?.1).ok()
    };
    serde_json::from_slice(body).ok().or_else(from_form).filter(Value::is_object).ok_or(Malformed)
}

/// The payload with the titles and bodies that people wrote put through [`text::clean`].
pub fn cleaned(mut payload: Value) -> Value {
    for item in ["issue", "pull_request", "comment", "review", "discussion"] {
        for field in ["title", "body"] {
            if let Some(Value::String(words)) = payload.pointer_mut(&format!("/{item}/{field}")) {
                *words = text::clean(words);
            }
        }
    }
    payload
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
