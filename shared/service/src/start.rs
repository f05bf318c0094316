//! Starting a run.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use sprag_chart::{Definition, Origin};
use sprag_protocol::{Object, RunId, api};
use sprag_run::{Input, Known, Run, Terms, step};
use sprag_store::Saved;
use uuid::Uuid;

use crate::{Error, Service, Snapshot, apply::Session};

impl Service {
    /// Starts a run of the workflow `name`. Starts that share a `key` share their run's id, so the
    /// conditional write lets only one of them make it.
    pub async fn start(
        &self,
        name: &str,
        request: api::Start,
        key: Option<&[u8]>,
        by: String,
    ) -> Result<Snapshot, Error> {
        let definition = self.workflow(name, request.definition.as_deref()).await?;
        let id = RunId(key.map_or_else(Uuid::new_v4, |key| {
            let hash =
                Sha256::new().chain_update(name).chain_update("\n").chain_update(key).finalize();
            uuid::Builder::from_custom_bytes(hash[..16].try_into().expect("16 bytes")).into_uuid()
        }));
        let (mut origin, mut terms) = (Origin { id, ..Origin::default() }, Terms::default());
        if let Some(driver) = self.parts.driver.as_ref().filter(|_| definition.has_workspace()) {
            driver.settle(request.local, &mut origin, &mut terms);
        }
        let mut known = Known::default();
        let input =
            Input::Start { origin, input: known.values.record(request.input.clone())?, terms, by };
        let (mut session, keyed) = (self.session(id, known), key.is_some());
        self.uninterrupted(id, async move {
            let moved = match session.create(definition, &input, request.input).await {
                Ok(Saved::Yes) => Ok(true),
                // Without a key the id is new, so the other writer was this one, its reply lost.
                Ok(Saved::Raced) => session.apply(&input).await.map(|_| !keyed),
                // A repeat succeeds even if the workflow has since changed so as to refuse it.
                Err(_) if keyed && session.reload().await.is_ok() => session.apply(&input).await,
                Err(error) => Err(error),
            };
            session.finish(moved).await
        })
        .await
    }

    fn preflight(&self, definition: &Definition, run: &Run, input: Object) -> Result<(), String> {
        if !definition.has_workspace() {
            return Ok(());
        }
        let driver =
            self.parts.driver.as_ref().ok_or(
                "this workflow has a workspace, and this deployment has no sandbox driver",
            )?;
        let needs = definition.needs(&definition.root().input.admit(input)?);
        driver.preflight(run, &needs)
    }
}

impl Session {
    async fn create(
        &mut self,
        definition: Arc<Definition>,
        start: &Input,
        input: Object,
    ) -> Result<Saved, Error> {
        let moved = step(&definition, None, start, self.service.now(), &mut self.known)?
            .expect("a start makes a run");
        self.service.preflight(&definition, &moved.run, input).map_err(Error::invalid)?;
        self.save(None, definition, moved).await
    }
}
