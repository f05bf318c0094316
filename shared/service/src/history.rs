//! Reading a run's history, from its tail and its pages.

use serde::{Deserialize, de::DeserializeOwned};
use sprag_protocol::api;
use sprag_run::{Entry, Name, Settled};
use sprag_store::{Order, RunItem};

use crate::{Error, FULL_REPLY, Service, Snapshot};

const PAGES_AT_ONCE: usize = 16;

fn lines<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, Error> {
    let entries = serde_json::Deserializer::from_slice(bytes).into_iter();
    entries.collect::<Result<_, _>>().map_err(|why| Error::damaged("the run's history", why))
}

impl Service {
    /// Finds how a visit or a pick ended, newest step first, since repeats come soon.
    pub(crate) async fn recall(
        &self,
        item: &RunItem,
        name: Name,
    ) -> Result<Option<Settled>, Error> {
        #[derive(Deserialize)]
        struct Closing {
            #[serde(default)]
            settled: Vec<Settled>,
        }
        let mut pages = vec![(item.seq, item.tail.clone())];
        while let Some(&(oldest, _)) = pages.last() {
            for (_, page) in &pages {
                let mut settled =
                    lines::<Closing>(page)?.into_iter().flat_map(|entry| entry.settled);
                if let Some(found) = settled.find(|settled| settled.name == name) {
                    return Ok(Some(found));
                }
            }
            pages = self.parts.store.pages(item.id, Order::Before(oldest), PAGES_AT_ONCE).await?;
        }
        Ok(None)
    }
}

impl Snapshot {
    /// Up to `most` entries after step `after`, as they are stored.
    pub async fn entries(&self, after: u64, most: usize) -> Result<Vec<Entry>, Error> {
        let item = &self.loaded.item;
        let mut tail: Vec<Entry> = lines(&item.tail)?;
        let paged_up_to = item.seq - tail.len() as u64;
        let (mut entries, mut last) = (Vec::new(), after);
        while last < paged_up_to && entries.len() < most {
            let pages = self
                .service
                .parts
                .store
                .pages(item.id, Order::From(last + 1), PAGES_AT_ONCE)
                .await?;
            if pages.is_empty() {
                return Err(Error::damaged(
                    "the run's history",
                    format!("the page after step {last} is missing"),
                ));
            }
            for (end, page) in pages {
                entries.extend(
                    lines::<Entry>(&page)?
                        .into_iter()
                        .filter(|entry| entry.seq > after && entry.seq <= paged_up_to),
                );
                last = end;
            }
        }
        tail.retain(|entry| entry.seq > after);
        entries.append(&mut tail);
        entries.truncate(most);
        Ok(entries)
    }

    /// The same, as the API shows them.
    pub async fn history(
        &mut self,
        after: u64,
        most: usize,
    ) -> Result<api::Page<api::Step>, Error> {
        let (mut items, mut size) = (Vec::new(), 0);
        for entry in self.entries(after, most).await? {
            let step = self.read(|_, _, known| entry.view(known)).await?;
            size += sprag_chart::encoded(&step).len();
            items.push(step);
            if size > FULL_REPLY {
                break;
            }
        }
        let next = items.last().map(|step| step.seq).filter(|last| *last < self.seq());
        Ok(api::Page { items, next: next.map(|last| last.to_string()) })
    }
}
