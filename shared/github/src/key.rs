use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::json;
use sprag_protocol::Time;

use crate::Error;

/// An App's private key.
pub(crate) struct Key(RsaKeyPair);

impl Key {
    /// Takes PKCS#1 or PKCS#8, even if a secret store turned its line breaks into `\n` or spaces.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        let read = || {
            let (_, rest) = pem.split_once("PRIVATE KEY-----")?;
            let (body, _) = rest.split_once("-----END")?;
            let body: String = body.replace("\\n", "").split_whitespace().collect();
            let der = STANDARD.decode(body).ok()?;
            RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).ok()
        };
        read().map(Self).ok_or_else(|| {
            Error::Invalid("the GitHub App's key is not an unencrypted RSA key in PEM form".into())
        })
    }

    /// Both times are a minute early, so that GitHub takes it from a clock that is a little off.
    pub fn jwt(&self, app_id: u64, now: Time) -> String {
        let now = now.timestamp();
        let claims = json!({ "iat": now - 60, "exp": now + 540, "iss": app_id.to_string() });
        let header = URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256","typ":"JWT"}"#);
        let signed = format!("{header}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
        let mut signature = vec![0; self.0.public_modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .expect("a key that loaded can sign");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}
