//! Retrying and migrating.

use sprag_protocol::{RunId, api};
use sprag_run::{Input, Known};

use crate::{Error, Person, Service, Snapshot};

impl Service {
    /// Goes on from a run's failure. Only an admin can choose a definition that is not the pushed one.
    pub async fn retry(
        &self,
        id: RunId,
        request: api::Retry,
        person: Person,
    ) -> Result<Snapshot, Error> {
        let loaded = self.look(id).await?.loaded;
        if let Some(hash) = request
            .definition
            .as_ref()
            .filter(|_| !person.grant.has(sprag_protocol::access::Scope::Admin))
            && *hash != self.workflow(&loaded.definition.root().name, None).await?.hash
        {
            return Err(Error::forbidden(
                "only an admin can retry on a definition that is not the pushed one",
            ));
        }
        if loaded.run.status() == api::Status::Failed {
            self.claim_subject(&loaded.definition, &loaded.run).await?;
        }
        self.apply(id, Input::Retry { request, by: person.name }, Known::default()).await
    }

    /// Moves a run to a definition: the one given, or else the one that its workflow's name points to.
    pub async fn migrate(
        &self,
        id: RunId,
        request: api::Migrate,
        by: String,
    ) -> Result<Snapshot, Error> {
        let name = self.look(id).await?.loaded.definition.root().name.clone();
        let definition = self.workflow(&name, request.definition.as_deref()).await?.hash.clone();
        self.apply(id, Input::Migrate { definition, by }, Known::default()).await
    }
}
