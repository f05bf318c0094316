//! Finding objects by their labels, for the sweep that removes those which no run wants.

use sprag_protocol::{RunId, SandboxId};

use super::{
    Kubernetes,
    api::{Kind, Object},
    objects::{self, OWNER, RUN, SHARD, WORKSPACE},
};
use crate::Error;

/// One of this deployment's pods or volume claims.
pub struct Listed {
    /// The run that it was made for.
    pub run: RunId,
    /// The sandbox that it was made for.
    pub sandbox: SandboxId,
    /// Whether it is a claim, which outlives its sandbox.
    pub is_volume: bool,
    object: Object,
}

impl Kubernetes {
    /// Every pod, and the volumes of the runs whose ids start with one of `shards`, in hexadecimal.
    pub async fn list(&self, shards: &[u8]) -> Result<Vec<Listed>, Error> {
        let own = format!("{OWNER}={}", self.owner);
        let mut found: Vec<_> =
            self.api.list(Kind::Pod, &own).await?.into_iter().map(|pod| (pod, false)).collect();
        if !shards.is_empty() {
            let shards: Vec<_> = shards.iter().map(|shard| format!("{shard:02x}")).collect();
            let claims = self
                .api
                .list(Kind::Claim, &format!("{own},{SHARD} in ({})", shards.join(",")))
                .await?;
            found.extend(claims.into_iter().map(|claim| (claim, true)));
        }
        let listed = |(object, is_volume): (Object, bool)| {
            let sandbox = SandboxId {
                workspace: object.label(WORKSPACE).parse().ok()?,
                generation: objects::generation(&object),
            };
            Some(Listed { run: object.label(RUN).parse().ok()?, sandbox, is_volume, object })
        };
        Ok(found.into_iter().filter_map(listed).collect())
    }

    /// Deletes exactly that object.
    pub async fn discard(
        &self,
        Listed { run, sandbox, is_volume, object }: &Listed,
    ) -> Result<(), Error> {
        if *is_volume {
            return self
                .api
                .delete(Kind::Claim, object.text("/metadata/name"), Some(object.uid()), false)
                .await;
        }
        self.end(*run, *sandbox, object).await?;
        self.drop_token(*run, *sandbox).await
    }
}
