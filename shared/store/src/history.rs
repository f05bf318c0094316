//! History pages.

use sprag_protocol::RunId;

use crate::{
    Error, RunItem, Store, compress, decompress,
    item::{Item, text},
    transport::{Query, Range},
};

/// A tail of this many bytes becomes a page, which keeps a compressed run item to about 2 KB.
const FULL_TAIL: usize = 4096;

/// Which way to read pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// From the page that holds this step onwards.
    From(u64),
    /// From the last page that ends before this step backwards.
    Before(u64),
}

fn page_key(last: u64) -> String {
    format!("page#{last:020}")
}

impl RunItem {
    /// Whether its tail must be [written as a page](Store::write_page) before the next step is saved.
    pub fn is_tail_full(&self) -> bool {
        self.tail.len() >= FULL_TAIL
    }

    /// The tail for the step after `before`, with `entry` as its last line.
    pub fn next_tail(before: Option<&Self>, entry: &[u8]) -> Vec<u8> {
        let kept = before.filter(|run| !run.is_tail_full()).map_or(&[][..], |run| &run.tail);
        [kept, entry, b"\n"].concat()
    }
}

impl Store {
    /// Writes a run's tail as a page. That holds only saved steps, so writers who race all write
    /// the same page.
    pub async fn write_page(&self, run: &RunItem) -> Result<(), Error> {
        self.put(Item::new(run.id, page_key(run.seq)).with_body(compress(&run.tail))).await
    }

    /// Up to `most` pages, each as the number of its last step and its lines. The last of a run's
    /// pages can repeat its tail, until the next step is saved.
    pub async fn pages(
        &self,
        id: RunId,
        order: Order,
        most: usize,
    ) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        let (low, high) = match order {
            Order::From(seq) => (seq, u64::MAX),
            Order::Before(seq) => (0, seq.saturating_sub(1)),
        };
        let range = Range::Between(text(page_key(low)), text(page_key(high)));
        let query = Query { backwards: matches!(order, Order::Before(_)), ..Query::new(id, range) };
        let read = |item: Item| {
            let item = item.readable()?;
            let last = item.text("sk")?.trim_start_matches("page#").parse();
            Ok((
                last.map_err(|_| Error::Damaged("a page has no number".into()))?,
                decompress(item.body()?)?,
            ))
        };
        self.query(query, most).await?.into_iter().map(read).collect()
    }
}
