//! The App's key, and what its tokens may do.

use std::sync::LazyLock;

use aws_lc_rs::{
    encoding::AsDer,
    rsa::KeySize,
    signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use wiremock::Request;

use crate::{APP_ID, world::Hub};

/// Slow to make, so the fakes in a process share one.
static KEY: LazyLock<RsaKeyPair> =
    LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).expect("a new key"));

/// What an installation token was minted for.
#[derive(Clone)]
pub struct Grant {
    pub repo: String,
    pub permissions: Value,
    pub expires_at: DateTime<Utc>,
}

impl Grant {
    pub fn allows(&self, permission: &str, write: bool) -> bool {
        let level = &self.permissions[permission];
        level == "write" || !write && (level == "read" || permission == "metadata")
    }
}

/// What the App was given when it was installed.
pub fn app_permissions() -> Value {
    json!({
        "checks": "read",
        "contents": "write",
        "issues": "write",
        "metadata": "read",
        "pull_requests": "write",
        "statuses": "read",
    })
}

/// The App's private key, as PKCS#1.
pub fn pem() -> String {
    // In PKCS#8, a key of this size comes after a header of fixed length.
    armour("RSA PRIVATE KEY", &KEY.as_der().expect("the key encodes").as_ref()[26..])
}

pub fn pkcs8_pem() -> String {
    armour("PRIVATE KEY", KEY.as_der().expect("the key encodes").as_ref())
}

fn armour(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// A bearer token, or the password that git sends.
pub fn credential(request: &Request) -> Option<String> {
    let (scheme, value) = request.headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(value.into());
    }
    Some(String::from_utf8(STANDARD.decode(value).ok()?).ok()?.split_once(':')?.1.into())
}

impl Hub {
    pub fn grant(&self, request: &Request) -> Option<Grant> {
        self.tokens.get(&credential(request)?).filter(|g| g.expires_at > self.now()).cloned()
    }

    pub fn has_jwt(&self, request: &Request) -> bool {
        let check = || {
            let jwt = credential(request)?;
            let (signed, signature) = jwt.rsplit_once('.')?;
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key());
            key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
            let read =
                |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
            let (header, claims) = signed.split_once('.')?;
            let (header, claims, now) = (read(header)?, read(claims)?, self.now().timestamp());
            Some(
                header["alg"] == "RS256"
                    && claims["iss"].to_string().trim_matches('"').parse() == Ok(APP_ID)
                    && claims["iat"].as_i64()? <= now
                    && (now + 1..=now + 600).contains(&claims["exp"].as_i64()?),
            )
        };
        check() == Some(true)
    }
}
