//! Reaching those who watch a run.

use futures::future::BoxFuture;
use sprag_protocol::RunId;

use crate::Service;

/// Sends text to one of API Gateway's connections, or with none closes it. False if it is gone.
type Post =
    dyn Fn(String, Option<String>) -> BoxFuture<'static, Result<bool, String>> + Send + Sync;

/// How watchers are reached.
#[derive(Default)]
pub enum Feed {
    /// They are connected to this process.
    #[default]
    Local,
    /// They are connected to API Gateway.
    Gateway {
        /// Where they connect.
        url: String,
        /// Sends to one of them.
        post: Box<Post>,
    },
}

impl Service {
    /// Called once a step is saved.
    pub(crate) async fn announce(&self, id: RunId, _seq: u64) {
        self.waiters.notify(id);
    }
}
