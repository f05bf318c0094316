use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use sprag_protocol::{RunId, SandboxId};
use subtle::ConstantTimeEq;

use crate::Person;

const SANDBOX_PREFIX: &str = "sandbox.";

/// Makes and checks bearer tokens.
pub struct Tokens {
    admin: String,
    signer: Hmac<Sha256>,
}

/// Who holds a token.
#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// A person or their program.
    Person(Person),
    /// One generation of one workspace's sandbox, in one run.
    Sandbox(RunId, SandboxId),
}

impl Tokens {
    /// Sandbox tokens are signed with `key`, so checking one takes no read.
    pub fn new(admin: &str, key: &str) -> Self {
        Self {
            admin: admin.to_owned(),
            signer: Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes any key"),
        }
    }

    /// The token of one sandbox.
    pub fn for_sandbox(
        &self,
        run: RunId,
        SandboxId { workspace, generation }: SandboxId,
    ) -> String {
        let claims = format!("{SANDBOX_PREFIX}{run}.{workspace}.{generation}");
        let signature = self.signer.clone().chain_update(&claims).finalize().into_bytes();
        format!("{claims}.{}", hex::encode(signature))
    }

    /// Who holds `token`, compared in constant time.
    pub fn identify(&self, token: &str) -> Option<Caller> {
        let is = |expected: &str| {
            !expected.is_empty() && bool::from(expected.as_bytes().ct_eq(token.as_bytes()))
        };
        if is(&self.admin) {
            return Some(Caller::Person(Person::admin()));
        }
        let mut claims = token.strip_prefix(SANDBOX_PREFIX)?.split('.');
        let run = claims.next()?.parse().ok()?;
        let sandbox = SandboxId {
            workspace: claims.next()?.parse().ok()?,
            generation: claims.next()?.parse().ok()?,
        };
        is(&self.for_sandbox(run, sandbox)).then_some(Caller::Sandbox(run, sandbox))
    }
}
