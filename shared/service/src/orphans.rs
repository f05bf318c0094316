//! Removing the objects that no run wants. Ordinary steps leave none; a function that was frozen
//! in mid-call, or a table that was restored, can.

use futures::StreamExt;
use sprag_sandbox::{Driver, Kubernetes, kubernetes::Listed};

use crate::{Error, Service};

const AT_ONCE: usize = 16;

impl Service {
    /// Looks at every pod, and at each volume once a day if called once a minute, so that a parked
    /// run costs next to nothing. With `everything`, it looks at every volume now.
    pub async fn remove_orphans(&self, everything: bool) {
        let Some(Driver::Kubernetes(cluster)) = &self.parts.driver else { return };
        let minute = self.now().timestamp() / 60 % (24 * 60);
        let shards: Vec<u8> =
            (0..=u8::MAX).filter(|shard| everything || i64::from(*shard) == minute).collect();
        let listed = match cluster.list(&shards).await {
            Ok(listed) => listed,
            Err(error) => {
                return tracing::warn!(%error, "the cluster's objects could not be listed");
            }
        };
        let settle = async |object: Listed| {
            if let Err(error) = self.remove_if_orphan(cluster, &object).await {
                tracing::warn!(run = %object.run, %error, "an object could not be checked");
            }
        };
        futures::stream::iter(listed).for_each_concurrent(AT_ONCE, settle).await;
    }

    /// A run is saved before its objects are made, and is read here after they were listed.
    async fn remove_if_orphan(&self, cluster: &Kubernetes, object: &Listed) -> Result<(), Error> {
        let wanted = self.load(object.run).await?.is_some_and(|loaded| match object.is_volume {
            true => loaded.run.has_workspace(object.sandbox.workspace),
            false => loaded.run.wants_sandbox(object.sandbox),
        });
        if !wanted {
            cluster.discard(object).await.map_err(|error| Error::unavailable(error.to_string()))?;
        }
        Ok(())
    }
}
