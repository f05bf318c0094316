//! Child runs.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sprag_chart::Origin;
use sprag_protocol::{
    InvocationId, RunId, api,
    invocation::{ChildRun, Workflow},
};
use sprag_run::{Input, Known, Parent, Performed, Terms, child_id};

use crate::{Error, Snapshot, perform::Attempted, snapshot::Loaded, start::NewRun};

/// A pushed workflow can name itself.
const DEEPEST: u32 = 8;

fn output(run: api::Run) -> Value {
    let mut output = json!({ "id": run.id, "status": run.status, "output": run.output });
    run.error.into_iter().for_each(|error| output["reason"] = error.into());
    output
}

impl Snapshot {
    pub(crate) async fn start_child(
        &self,
        child: ChildRun,
        invocation: InvocationId,
    ) -> Result<Attempted, Error> {
        let (service, Loaded { run, definition, .. }) = (&self.service, &*self.loaded);
        let depth = run.terms().parent.as_ref().map_or(1, |parent| parent.depth + 1);
        let start = async {
            if depth > DEEPEST {
                return Err(Error::invalid(format!(
                    "runs can start each other only {DEEPEST} deep"
                )));
            }
            let workflow = match &child.workflow {
                Workflow::Pushed(name) => service.workflow(name, None).await?,
                Workflow::Bundled(hash) => service.definition(hash).await?.ok_or_else(|| {
                    Error::damaged("a child's definition", "it is not in the table")
                })?,
            };
            let (account, dollars_per_day) = run.account(definition);
            let parent = Parent { invocation, depth, account: account.to_owned(), dollars_per_day };
            let origin = Origin {
                id: child_id(run.id(), invocation),
                subject: child.subject,
                parent: Some(run.id()),
                ..Origin::default()
            };
            service
                .launch(NewRun {
                    definition: workflow,
                    origin,
                    terms: Terms { parent: Some(parent), ..Terms::default() },
                    input: child.input,
                    local: run.origin().local.as_ref().unwrap_or(&run.terms().local).clone(),
                    by: format!("run {}", run.id().short()),
                })
                .await
        };
        Ok(match start.await {
            Ok(_) if child.wait => Performed::Done.into(),
            Ok(mut started) => Attempted::Gave(output(started.view().await?)),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) => Performed::Refused(error.to_string()).into(),
        })
    }

    /// It follows the child's start in the outbox, so a child that is not there never will be.
    pub(crate) async fn cancel_child(&self, invocation: InvocationId) -> Result<(), Error> {
        let id = self.loaded.item.id;
        self.tell(
            child_id(id, invocation),
            Input::Cancel { by: format!("run {}", id.short()) },
            Known::default(),
        )
        .await
    }

    pub(crate) async fn tell_parent(&mut self) -> Result<(), Error> {
        let (view, mut known) = (self.view().await?, Known::default());
        let Some((parent, terms)) = view.parent.zip(self.loaded.run.terms().parent.as_ref()) else {
            return Ok(());
        };
        if !view.status.is_over() {
            return Ok(());
        }
        let input =
            Input::Child { invocation: terms.invocation, output: known.values.keep(output(view))? };
        self.tell(parent, input, known).await
    }

    /// A run that has ended or gone needs no telling.
    async fn tell(&self, run: RunId, input: Input, known: Known) -> Result<(), Error> {
        match self.service.apply(run, input, known).await {
            Err(error)
                if ![StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&error.status()) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}
