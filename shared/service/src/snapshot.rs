//! Loading a run, and whatever a pure function turns out to need beside it.

use std::sync::Arc;

use sprag_chart::Definition;
use sprag_protocol::{RunId, api};
use sprag_run::{Known, Need, Refusal, Run};
use sprag_store::{RunItem, Store};
use tokio::sync::OnceCell;

use crate::{Error, Service, cache::LARGEST_CACHED};

/// A run as it was saved.
pub(crate) struct Loaded {
    pub run: Run,
    pub item: RunItem,
    pub definition: Arc<Definition>,
    paged: OnceCell<()>,
}

impl Loaded {
    pub fn new(run: Run, item: RunItem, definition: Arc<Definition>) -> Self {
        Self { run, item, definition, paged: OnceCell::new() }
    }

    /// Writes a full tail as a page of history, unless that is done already.
    pub async fn page(&self, store: &Store) -> Result<(), Error> {
        if self.item.is_tail_full() {
            self.paged.get_or_try_init(|| store.write_page(&self.item)).await?;
        }
        Ok(())
    }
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

impl Service {
    /// Reads a run as it is now.
    pub async fn look(&self, id: RunId) -> Result<Snapshot, Error> {
        let loaded = self.load(id).await?.ok_or_else(|| no_run(&id.to_string()))?;
        Ok(Snapshot { service: self.clone(), loaded, known: Known::default(), moved: false })
    }

    /// Whether a run has yet to end, if there is such a run.
    pub(crate) async fn is_live(&self, id: RunId) -> Result<Option<bool>, Error> {
        Ok(self.load(id).await?.map(|loaded| !loaded.run.status().is_over()))
    }

    pub(crate) async fn load(&self, id: RunId) -> Result<Option<Arc<Loaded>>, Error> {
        let Some(item) = self.parts.store.load(id).await? else { return Ok(None) };
        let run: Run =
            serde_json::from_slice(&item.state).map_err(|why| Error::damaged("the run", why))?;
        let definition = self.definition(&run.definition).await?;
        let definition = definition
            .ok_or_else(|| Error::damaged("the run's definition", "it is not in the table"))?;
        Ok(Some(Arc::new(Loaded::new(run, item, definition))))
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
