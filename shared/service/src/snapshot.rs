//! Loading a run, and whatever a pure function turns out to need beside it.

use std::sync::Arc;

use axum::http::StatusCode;
use sprag_chart::Definition;
use sprag_protocol::{RunId, api};
use sprag_run::{Known, Need, Refusal, Run};
use sprag_store::{Found, Listing, RunItem};

use crate::{Error, Service, cache::LARGEST_CACHED};

/// A run as it was saved.
pub(crate) struct Loaded {
    pub run: Run,
    pub item: RunItem,
    pub definition: Arc<Definition>,
}

/// A run at one moment, to be read.
pub struct Snapshot {
    pub(crate) service: Service,
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) known: Known,
    /// Whether the input that led here moved the run, rather than repeating an earlier one.
    pub moved: bool,
}

impl Snapshot {
    /// The run's sequence number.
    pub fn seq(&self) -> u64 {
        self.loaded.run.seq
    }

    /// Calls `view` until it has everything that it needs.
    pub async fn read<T>(
        &mut self,
        view: impl Fn(&Run, &Definition, &Known) -> Result<T, Refusal>,
    ) -> Result<T, Error> {
        loop {
            match view(&self.loaded.run, &self.loaded.definition, &self.known) {
                Err(Refusal::Needs(need)) => {
                    self.service.supply(&self.loaded, need, &mut self.known).await?
                }
                result => return Ok(result?),
            }
        }
    }

    /// The run as the API shows it.
    pub async fn view(&mut self) -> Result<api::Run, Error> {
        self.read(|run, definition, known| run.view(definition, &known.values)).await
    }
}

/// A run in a listing, with its snapshot unless it cannot be read.
type Listed = (api::Run, Option<Snapshot>);

impl Service {
    /// Reads a run as it is now.
    pub async fn look(&self, id: RunId) -> Result<Snapshot, Error> {
        let loaded = self.load(id).await?.ok_or_else(|| no_run(&id.to_string()))?;
        Ok(Snapshot { service: self.clone(), loaded, known: Known::default(), moved: false })
    }

    /// Up to `most` runs after the position `after`, and the position to go on from. A run that
    /// cannot be read is listed as failed, with why, so that it hides no other.
    pub async fn list(
        &self,
        listing: Listing,
        after: Option<&str>,
        most: usize,
    ) -> Result<api::Page<Listed>, Error> {
        let (found, next) = self.parts.store.list(listing, after, most).await?;
        let listed = futures::future::try_join_all(found.iter().map(|found| self.listed(found)));
        Ok(api::Page { items: listed.await?.into_iter().flatten().collect(), next })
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

    /// Whether a run has yet to end, if there is such a run.
    pub(crate) async fn is_live(&self, id: RunId) -> Result<Option<bool>, Error> {
        Ok(self.load(id).await?.map(|loaded| !loaded.run.status().is_over()))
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

    pub(crate) async fn load(&self, id: RunId) -> Result<Option<Arc<Loaded>>, Error> {
        let Some(item) = self.parts.store.load(id).await? else { return Ok(None) };
        let run: Run =
            serde_json::from_slice(&item.state).map_err(|why| Error::damaged("the run", why))?;
        let definition = self.definition(&run.definition).await?;
        let definition = definition
            .ok_or_else(|| Error::damaged("the run's definition", "it is not in the table"))?;
        Ok(Some(Arc::new(Loaded { run, item, definition })))
    }

    pub(crate) async fn supply(
        &self,
        loaded: &Loaded,
        need: Need,
        known: &mut Known,
    ) -> Result<(), Error> {
        match need {
            Need::Settled(name) => {
                drop(known.settled.insert(name, self.recall(&loaded.item, name).await?))
            }
            Need::Definition(hash) => {
                let definition = self.workflow(&loaded.definition.root().name, Some(&hash)).await?;
                known.definitions.insert(hash, definition);
            }
            Need::Value(digest) => {
                let key = (loaded.item.id, digest);
                let value = match self.cache.values.get(&key) {
                    Some(value) => value,
                    None => {
                        let json = self.parts.store.value(key.0, &key.1).await?;
                        let value = serde_json::from_slice(&json)
                            .map_err(|why| Error::damaged("a large value", why))?;
                        let value = Arc::new(value);
                        if json.len() <= LARGEST_CACHED {
                            self.cache.values.put(key.clone(), Arc::clone(&value));
                        }
                        value
                    }
                };
                known.values.supply(key.1, value);
            }
        }
        Ok(())
    }
}

pub(crate) fn no_run(name: &str) -> Error {
    Error::not_found(format!("there is no run `{name:.40}`; `sprag runs` lists them"))
}
