//! Which pushed workflows listen to GitHub.

use std::sync::Arc;

use sprag_chart::{Cause, Definition};
use sprag_store::Span;

use crate::{Error, Service, records::Held};

const LISTENERS: &str = "triggers";

/// The webhook events that a workflow listens to, and the commands with `/` before each.
type Listens = Vec<String>;

impl Service {
    /// Makes a definition's triggers those of its name.
    pub(crate) async fn register_triggers(&self, definition: &Definition) -> Result<(), Error> {
        let name = &definition.root().name;
        let listen = |trigger: &sprag_chart::StartTrigger| match &trigger.cause {
            Cause::Github { event, .. } => Some(event.clone()),
            Cause::Command(word) => Some(format!("/{word}")),
            Cause::Cron(_) => None,
        };
        let listens: Listens = definition.root().triggers.iter().filter_map(listen).collect();
        if listens.is_empty() {
            let _ = self.parts.store.erase(LISTENERS, name, None).await?;
        } else {
            self.put(Held::new(LISTENERS, name, listens)).await?;
            self.look_for_failed_deliveries().await?;
        }
        self.register_schedule(definition).await
    }

    /// The workflows that listen to any of `names`, and every command that some workflow takes.
    pub(crate) async fn listeners(
        &self,
        names: &[String],
    ) -> Result<(Vec<Arc<Definition>>, Vec<String>), Error> {
        let (mut found, mut commands) = (Vec::new(), Vec::new());
        for Held { value, record } in
            self.fetch_all::<Listens>(Span::all(LISTENERS), usize::MAX).await?
        {
            commands
                .extend(value.iter().filter_map(|name| name.strip_prefix('/')).map(str::to_owned));
            if value.iter().any(|name| names.contains(name)) {
                match self.workflow(&record.sort, None).await {
                    Ok(definition) => found.push(definition),
                    Err(error) if error.is_passing() => return Err(error),
                    Err(error) => {
                        tracing::error!(workflow = record.sort, %error, "its triggers cannot be read")
                    }
                }
            }
        }
        Ok((found, commands))
    }
}
