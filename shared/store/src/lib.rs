//! The DynamoDB table. It deals in bytes, and knows nothing of what a run means.
//!
//! | Partition key | Sort key | Holds |
//! |---|---|---|
//! | a run's id | `run` | its state, its newest history entries and its index keys |
//! | a run's id | `page#SEQ` | older history entries, up to `SEQ` |
//! | a run's id | `value#DIGEST#PART` | a large value |
//! | `definition#HASH` | `bundle#PART` | a workflow's files |
//! | `workflow#NAME` | `name` | the hash that the name points to |
//! | anything else | anything | a [`Record`] |
//!
//! Pages, values and definitions never change. Every read of the table is consistent; an index may lag.

mod access;
mod blobs;
mod compression;
mod dynamo;
mod history;
mod indexes;
mod item;
mod records;
mod runs;
mod table;
pub mod transport;

use std::sync::Arc;

use aws_sdk_dynamodb::Client;

use self::{dynamo::Dynamo, transport::Transport};

pub use self::{
    compression::{compress, decompress},
    history::Order,
    indexes::{Due, Found, Listing},
    item::FORMAT,
    records::{Record, Span},
    runs::{Listed, Room, RunItem, Saved},
};

/// The table.
#[derive(Clone)]
pub struct Store {
    table: Arc<dyn Transport>,
    dynamo: Option<Arc<Dynamo>>,
}

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// DynamoDB failed or could not be reached. A write may have happened all the same.
    #[error("DynamoDB failed to {action}: {cause}")]
    Unavailable {
        /// What was asked of it.
        action: &'static str,
        /// What it said.
        cause: String,
    },
    /// An item is not as it was written.
    #[error("a stored item is damaged: {0}")]
    Damaged(String),
    /// An item is in a format that came after this release. It is left as it is.
    #[error("this was stored in format {0} by a newer sprag; upgrade to read it")]
    Newer(u64),
    /// A run or a record does not fit in an item.
    #[error("it would be {size} bytes compressed, and the limit is {limit}")]
    TooLarge {
        /// Its size.
        size: usize,
        /// What would fit.
        limit: usize,
    },
}

impl Store {
    /// The table with this name.
    pub fn new(client: Client, table: impl Into<String>) -> Self {
        let dynamo = Arc::new(Dynamo { client, table: table.into() });
        Self { table: dynamo.clone(), dynamo: Some(dynamo) }
    }

    /// A table behind another transport.
    pub fn over(table: Arc<dyn Transport>) -> Self {
        Self { table, dynamo: None }
    }

    /// Makes the table unless it is there. A deployment's is made by its template instead.
    pub async fn create_table(&self) -> Result<(), Error> {
        match &self.dynamo {
            Some(dynamo) => dynamo.create_table().await,
            None => Ok(()),
        }
    }
}
