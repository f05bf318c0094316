//! Finding runs: in a listing, or by the start of an id.

use axum::http::StatusCode;
use sprag_protocol::{RunId, api};
use sprag_store::{Found, Listing};

use crate::{Error, Service};
use crate::{FULL_REPLY, Person, Snapshot, snapshot::no_run};

/// A run in a listing, with its snapshot unless it cannot be read.
type Listed = (api::Run, Option<Snapshot>);

impl Service {
    /// Of up to `most` runs after the position `after`, those that `person` may see; and the
    /// position to go on from. A run that cannot be read is listed as failed, with why, so that it
    /// hides no other.
    pub async fn list(
        &self,
        person: &Person,
        listing: Listing,
        after: Option<&str>,
        most: usize,
    ) -> Result<api::Page<Listed>, Error> {
        if after.is_some_and(|after| after.len() > 64) {
            return Err(Error::invalid("`after` must be the `next` of an earlier page"));
        }
        let after = after.filter(|after| !after.is_empty());
        let (found, next) = self.parts.store.list(listing, after, most).await?;
        let listed = futures::future::try_join_all(found.iter().map(|found| self.listed(found)));
        let (mut items, mut size) = (Vec::new(), 0);
        for (found, listed) in found.iter().zip(listed.await?) {
            let Some(listed) = listed.filter(|(run, _)| person.grant.reaches(&run.workflow)) else {
                continue;
            };
            size += sprag_chart::encoded(&listed.0).len();
            items.push(listed);
            if size > FULL_REPLY {
                return Ok(api::Page { items, next: Some(found.position.clone()) });
            }
        }
        Ok(api::Page { items, next })
    }

    async fn listed(&self, found: &Found) -> Result<Option<Listed>, Error> {
        let read = async {
            let mut snapshot = self.look(found.id).await?;
            Ok::<_, Error>((snapshot.view().await?, Some(snapshot)))
        };
        let error = match read.await {
            Ok(listed) => return Ok(Some(listed)),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) if error.status() == StatusCode::NOT_FOUND => return Ok(None),
            Err(error) => error,
        };
        tracing::info!(target: "metric", unreadable_runs = 1);
        tracing::error!(run = %found.id, %error, "a listed run cannot be read");
        let view = serde_json::json!({
            "id": found.id, "workflow": found.workflow, "started_at": found.time(), "seq": 0,
            "status": "failed", "states": ["(unreadable)"], "error": error.to_string(),
            "context": {}, "gates": [], "output": null,
        });
        Ok(serde_json::from_value(view).ok().map(|view| (view, None)))
    }

    /// The run that an id, or a unique prefix of one, names.
    pub(crate) async fn resolve(&self, name: &str) -> Result<RunId, Error> {
        if let Ok(id) = name.parse() {
            return Ok(id);
        }
        let plausible = (1..36).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let found = if plausible {
            self.parts.store.find(&name.to_ascii_lowercase(), 2).await?
        } else {
            Vec::new()
        };
        match found[..] {
            [id] => Ok(id),
            [first, second] => Err(Error::new(
                StatusCode::CONFLICT,
                format!(
                    "`{name}` starts more than one run's id, such as {first} and {second}; give more of it"
                ),
            )),
            _ => Err(no_run(name)),
        }
    }
}
