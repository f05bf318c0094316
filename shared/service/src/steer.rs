//! A person's interventions.

use sprag_protocol::{
    RunId, api,
    steer::{Outcome, Steer},
};
use sprag_run::{Input, Known};

use crate::{Error, Service, Snapshot};

impl Service {
    /// Intervenes once for the request's key, and says what has become of that so far.
    pub async fn steer(&self, id: RunId, request: Steer, by: String) -> Result<Outcome, Error> {
        let (mut known, key) = (Known::default(), request.key.clone());
        let input = Input::steer(request, by, &mut known.values)?;
        let mut after = self.apply(id, input, known).await?;
        let outcome = after.read(|run, _, known| run.steered(known, &key)).await?;
        after.record_interventions().await;
        Ok(outcome.unwrap_or(Outcome::TooLate))
    }

    /// Lets a paused run go on.
    pub async fn resume(
        &self,
        id: RunId,
        request: api::Resume,
        by: String,
    ) -> Result<Snapshot, Error> {
        let mut after = self.apply(id, Input::Resume { request, by }, Known::default()).await?;
        after.record_interventions().await;
        Ok(after)
    }
}
