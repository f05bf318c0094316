//! Pages of a transcript. Their cost depends on their size, and not on the transcript's.

use sprag_protocol::{RunId, api::Page, transcript::Event};

use crate::{Error, FULL_REPLY, Service};

const MOST_LINKS: usize = 64;

/// A page under way.
struct Filling {
    items: Vec<Event>,
    most: usize,
    room: usize,
}

impl Filling {
    /// Takes what it has room for, and says whether that was all.
    fn take(&mut self, events: impl Iterator<Item = Event>) -> bool {
        for event in events {
            if self.items.len() >= self.most.max(1) || self.room == 0 {
                return false;
            }
            self.room = self.room.saturating_sub(event.size());
            self.items.push(event);
        }
        true
    }

    fn page(self, more: bool) -> Page<Event> {
        let next = self.items.last().filter(|_| more).map(|event| event.seq.to_string());
        Page { items: self.items, next }
    }
}

impl Service {
    /// Up to `most` events after the one numbered `after`. `next` is the `after` to read on from.
    pub async fn transcript_after(
        &self,
        run: RunId,
        after: u64,
        most: usize,
    ) -> Result<Page<Event>, Error> {
        self.forwards(run, after, most, FULL_REPLY).await
    }

    /// The last `most` events before the one numbered `before`, or of all, oldest first. `next`
    /// is the `before` to read back from.
    pub async fn transcript_before(
        &self,
        run: RunId,
        before: Option<u64>,
        most: usize,
    ) -> Result<Page<Event>, Error> {
        let mut filling = Filling { items: Vec::new(), most, room: FULL_REPLY };
        let (mut before, mut count, mut more) = (before.unwrap_or(u64::MAX), 1, false);
        while before > 1 && !more {
            let links = self.links(run, (0, before - 1), true, count).await?;
            if links.is_empty() {
                break;
            }
            let events = links.into_iter().flat_map(|link| link.items.into_iter().rev());
            more = !filling.take(events.filter(|event| event.seq < before));
            before = filling.items.last().map_or(0, |event| event.seq);
            count = MOST_LINKS.min(count * 4);
        }
        let mut page = filling.page(more);
        page.items.reverse();
        Ok(page)
    }

    /// The page ends with the event that takes it past `room` bytes.
    pub(crate) async fn forwards(
        &self,
        run: RunId,
        after: u64,
        most: usize,
        room: usize,
    ) -> Result<Page<Event>, Error> {
        let mut filling = Filling { items: Vec::new(), most, room };
        // The record that holds the first event may be named by an earlier one.
        let mut links = self.links(run, (0, after.saturating_add(1)), true, 1).await?;
        let mut count = 1;
        while let Some(end) = links.last().map(|link| link.marks.seq) {
            let exhausted = links.len() < count;
            let events = links.into_iter().flat_map(|link| link.items);
            if !filling.take(events.filter(|event| event.seq > after)) {
                return Ok(filling.page(true));
            } else if exhausted {
                break;
            }
            count = MOST_LINKS.min(count * 4);
            links = self.links(run, (end + 1, u64::MAX), false, count).await?;
        }
        Ok(filling.page(false))
    }
}
