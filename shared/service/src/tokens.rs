use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use parking_lot::RwLock;
use sha2::Sha256;
use sprag_protocol::{RunId, SandboxId};
use subtle::ConstantTimeEq;

use crate::Person;

const SANDBOX_PREFIX: &str = "sandbox.";

/// Makes and checks bearer tokens. Clones share their keys, so those can change under a service.
#[derive(Clone, Default)]
pub struct Tokens {
    admin: Arc<RwLock<String>>,
    signers: Arc<RwLock<Vec<Hmac<Sha256>>>>,
}

/// Who holds a token.
#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// A person or their program.
    Person(Person),
    /// One generation of one workspace's sandbox, in one run.
    Sandbox(RunId, SandboxId),
}

fn sign(signer: &Hmac<Sha256>, run: RunId, sandbox: SandboxId) -> String {
    let claims = format!("{SANDBOX_PREFIX}{run}.{}.{}", sandbox.workspace, sandbox.generation);
    let signature = signer.clone().chain_update(&claims).finalize().into_bytes();
    format!("{claims}.{}", hex::encode(signature))
}

impl Tokens {
    /// Sandbox tokens are signed with `keys`, so checking one takes no read.
    pub fn new(admin: &str, keys: &str) -> Self {
        let tokens = Self::default();
        tokens.set_admin(admin);
        tokens.set_signing_keys(keys);
        tokens
    }

    /// Replaces the admin's token.
    pub fn set_admin(&self, token: &str) {
        token.trim().clone_into(&mut self.admin.write());
    }

    /// Takes one key to a line. The first signs and all are accepted, so a sandbox outlives a rotation.
    pub fn set_signing_keys(&self, keys: &str) {
        let signer = |key: &str| Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes any key");
        *self.signers.write() =
            keys.lines().map(str::trim).filter(|key| !key.is_empty()).map(signer).collect();
    }

    /// The token of one sandbox. With no key it is empty, which opens nothing.
    pub fn for_sandbox(&self, run: RunId, sandbox: SandboxId) -> String {
        self.signers.read().first().map(|signer| sign(signer, run, sandbox)).unwrap_or_default()
    }

    /// Whether `token` claims to be a sandbox's.
    pub fn is_signed(token: &str) -> bool {
        token.starts_with(SANDBOX_PREFIX)
    }

    /// Who holds `token`, compared in constant time.
    pub fn identify(&self, token: &str) -> Option<Caller> {
        let is = |expected: &str| {
            !expected.is_empty() && bool::from(expected.as_bytes().ct_eq(token.as_bytes()))
        };
        if is(&self.admin.read()) {
            return Some(Caller::Person(Person::admin()));
        }
        let mut claims = token.strip_prefix(SANDBOX_PREFIX)?.split('.');
        let run = claims.next()?.parse().ok()?;
        let sandbox = SandboxId {
            workspace: claims.next()?.parse().ok()?,
            generation: claims.next()?.parse().ok()?,
        };
        let signed = self.signers.read().iter().any(|signer| is(&sign(signer, run, sandbox)));
        signed.then_some(Caller::Sandbox(run, sandbox))
    }
}
