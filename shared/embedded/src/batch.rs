//! The database's own thread. Requests that wait together are committed together, with one sync.

use std::{path::Path, sync::mpsc};

use dynoxide::{errors::DynoxideError, storage::Storage};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use tokio::sync::oneshot;

/// Bounds how long the first request of a batch waits for the last.
const LARGEST_BATCH: usize = 64;
/// A checkpoint holds up one batch, and costs little more for a longer log.
const BYTES_BETWEEN_CHECKPOINTS: u32 = 16 << 20;
/// A step changes a little of some sixteen pages, and each is written and synced whole.
const PAGE_SIZE: u32 = 1024;

/// Does a request's work. It says whether to keep what that wrote, and how to reply once the batch's
/// fate is known.
type Job = Box<dyn FnOnce(&Storage) -> (bool, Reply) + Send>;
type Reply = Box<dyn FnOnce(&rusqlite::Result<()>)>;

#[derive(Clone, Debug)]
pub struct Batches(mpsc::Sender<Job>);

pub fn broken(why: impl ToString) -> DynoxideError {
    DynoxideError::InternalServerError(why.to_string())
}

/// Makes the file unless it is there, since its pages cannot change their size later.
pub fn create(file: &Path) -> rusqlite::Result<()> {
    if file.exists() {
        return Ok(());
    }
    let connection = rusqlite::Connection::open(file)?;
    connection.pragma_update(None, "page_size", PAGE_SIZE)?;
    connection.pragma_update(None, "journal_mode", "WAL")
}

impl Batches {
    pub fn start(storage: Storage) -> anyhow::Result<Self> {
        let connection = storage.conn();
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        let page: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        connection.pragma_update(None, "wal_autocheckpoint", BYTES_BETWEEN_CHECKPOINTS / page)?;
        // dynoxide makes a transaction of each write. SQLite passes over those, and the savepoints
        // below take their place.
        connection.authorizer(Some(|asked: AuthContext| match asked.action {
            AuthAction::Transaction { .. } => Authorization::Ignore,
            _ => Authorization::Allow,
        }));
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new().name("store".into()).spawn(move || {
            while let Ok(first) = queue.recv() {
                let batch = std::iter::once(first).chain(queue.try_iter()).take(LARGEST_BATCH);
                commit(&storage, batch);
            }
        })?;
        Ok(Self(jobs))
    }

    /// Gives what `work` made, once all that it wrote or could have read is on disk.
    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Storage) -> Result<R, DynoxideError> + Send + 'static,
    ) -> Result<R, DynoxideError> {
        let (reply, replied) = oneshot::channel();
        let job: Job = Box::new(move |storage| {
            let made = work(storage);
            (
                made.is_ok(),
                Box::new(|stored| drop(reply.send(stored.as_ref().map_err(broken).and(made)))),
            )
        });
        self.0.send(job).map_err(broken)?;
        replied.await.map_err(broken)?
    }
}

/// A job that fails is undone alone. If the database fails, every job that has begun is told so.
fn commit(storage: &Storage, batch: impl Iterator<Item = Job>) {
    let sql = |statement| storage.conn().prepare_cached(statement)?.execute([]).map(drop);
    let mut replies = Vec::new();
    let stored = (|| {
        sql("SAVEPOINT batch")?;
        for job in batch {
            sql("SAVEPOINT job")?;
            let (keep, reply) = job(storage);
            replies.push(reply);
            if !keep {
                sql("ROLLBACK TO job")?;
            }
            sql("RELEASE job")?;
        }
        sql("RELEASE batch")
    })();
    if stored.is_err() && !storage.conn().is_autocommit() {
        // SQLite undoes the transaction itself after most failures, but not all.
        sql("ROLLBACK TO batch").and_then(|()| sql("RELEASE batch")).expect("an empty batch ends");
    }
    replies.into_iter().for_each(|reply| reply(&stored));
}
