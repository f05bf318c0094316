//! Reading and writing items, whatever they hold.

use crate::item::{Item, key};
use crate::{Error, Store, transport::Query};

impl Store {
    pub(crate) async fn get(
        &self,
        partition: impl ToString,
        sort: impl Into<String>,
    ) -> Result<Option<Item>, Error> {
        self.table.get(key(partition, sort)).await?.map(|item| Item(item).readable()).transpose()
    }

    pub(crate) async fn put(&self, item: Item) -> Result<(), Error> {
        self.table.put(item.0, None).await.map(drop)
    }

    /// The first `most` items of a query.
    pub(crate) async fn query(&self, query: Query, most: usize) -> Result<Vec<Item>, Error> {
        Ok(self.search(query, most, usize::MAX).await?.0)
    }

    /// The same, but it gives up after looking at about `effort` items, and then names the last of
    /// those. A page can be empty with more to come.
    pub(crate) async fn search(
        &self,
        query: Query,
        most: usize,
        effort: usize,
    ) -> Result<(Vec<Item>, Option<Item>), Error> {
        let (mut items, mut after, mut pages, mut looked) = (Vec::new(), None, 0, 0);
        loop {
            // The limit counts what is read before a filter, so one that passes little is given more.
            let limit = (most - items.len()).saturating_mul(1 << (2 * pages.min(5))).min(1000);
            let (page, next) = self.table.query(&query, after, limit).await?;
            items.extend(page.into_iter().map(Item));
            (after, pages, looked) = (next, pages + 1, looked + limit);
            if after.is_none() || items.len() >= most {
                items.truncate(most);
                return Ok((items, None));
            } else if looked >= effort {
                return Ok((items, after.map(Item)));
            }
        }
    }
}
