//! Starting a run.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use sprag_chart::{Definition, Origin, Start};
use sprag_protocol::{
    Object, RunId,
    api::{self, LocalOptions},
};
use sprag_run::{Input, Known, Run, Terms, step};
use sprag_store::Saved;
use uuid::Uuid;

use crate::{Error, Service, Snapshot, apply::Session};

/// A run to start, whatever asks for it: a caller, a trigger or a parent.
pub(crate) struct NewRun {
    pub definition: Arc<Definition>,
    pub origin: Origin,
    pub terms: Terms,
    pub input: Object,
    pub local: LocalOptions,
    pub by: String,
}

impl NewRun {
    /// Starts that share a `key` share their run's id, so the conditional write lets only one of
    /// them make it.
    pub fn new(definition: Arc<Definition>, key: Option<&[u8]>, input: Object, by: String) -> Self {
        let id = RunId(key.map_or_else(Uuid::new_v4, |key| {
            let hash = Sha256::new()
                .chain_update(&definition.root().name)
                .chain_update("\n")
                .chain_update(key)
                .finalize();
            uuid::Builder::from_custom_bytes(hash[..16].try_into().expect("16 bytes")).into_uuid()
        }));
        let (terms, local) = Default::default();
        Self { definition, origin: Origin { id, ..Origin::default() }, terms, input, local, by }
    }

    /// One that a trigger starts, once for each `occasion`. No caller's key can hold a NUL.
    pub fn triggered(
        definition: Arc<Definition>,
        occasion: &str,
        start: Start,
        by: String,
    ) -> Self {
        let mut new =
            Self::new(definition, Some(format!("\0{occasion}").as_bytes()), start.input, by);
        new.origin.subject = start.subject;
        new
    }
}

impl Service {
    /// Starts a run of the workflow `name`, once for each `key`.
    pub async fn start(
        &self,
        name: &str,
        request: api::Start,
        key: Option<&[u8]>,
        by: String,
    ) -> Result<Snapshot, Error> {
        let definition = self.workflow(name, request.definition.as_deref()).await?;
        let new =
            NewRun { local: request.local, ..NewRun::new(definition, key, request.input, by) };
        let mut run = self.launch(new).await?;
        // Without a key the id is new, so any other writer was this one, its reply lost.
        run.moved |= key.is_none();
        Ok(run)
    }

    pub(crate) async fn launch(&self, new: NewRun) -> Result<Snapshot, Error> {
        let NewRun { definition, mut origin, mut terms, input, local, by } = new;
        match &self.parts.driver {
            Some(driver) if definition.has_workspace() => {
                driver.settle(local, &mut origin, &mut terms)
            }
            _ if definition.children.is_empty() => {}
            _ => terms.local = local,
        }
        let (id, mut known) = (origin.id, Known::default());
        let start = Input::Start { origin, input: known.values.record(input.clone())?, terms, by };
        let mut session = self.session(id, known);
        self.uninterrupted(id, async move {
            let moved = match session.create(definition, &start, input).await {
                Ok(Saved::Yes) => Ok(true),
                Ok(Saved::Raced) => session.apply(&start).await.map(|_| false),
                // A repeat succeeds even if the workflow has since changed so as to refuse it.
                Err(error) => match session.service.load(id).await {
                    Ok(Some(_)) => session.apply(&start).await.map(|_| false),
                    Ok(None) => Err(error),
                    Err(unknown) => Err(unknown),
                },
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
        driver.preflight(run, &definition.needs(&definition.root().input.admit(input)?))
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
        self.service.claim_subject(&definition, &moved.run).await?;
        self.save(None, definition, moved).await
    }
}
