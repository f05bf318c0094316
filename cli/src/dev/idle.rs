//! When a background server has nothing left to do.

use std::{path::Path, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
};
use chrono::TimeDelta;
use sprag_client::local;
use sprag_service::Service;
use tokio::sync::Notify;

const QUIET_FOR: Duration = Duration::from_secs(2);

/// It stays for timers due this soon. Later ones fire when a command next starts a server.
const STAYS_FOR: TimeDelta = TimeDelta::days(1);

/// Each open request holds a clone.
#[derive(Clone, Default)]
pub struct Activity(Arc<Notify>);

impl Activity {
    pub fn watch(&self, router: Router) -> Router {
        let activity = Arc::downgrade(&self.0);
        router.layer(middleware::from_fn(move |request: Request, next: Next| {
            let open = activity.upgrade();
            async move {
                let response = next.run(request).await;
                open.inspect(|activity| activity.notify_one());
                response
            }
        }))
    }

    /// Resolves when nobody is calling and nothing is due, or the data folder has been deleted.
    pub async fn until_idle(self, service: &Service, data: &Path) {
        while local::exists(data) {
            let quiet = tokio::time::timeout(QUIET_FOR, self.0.notified()).await.is_err()
                && Arc::strong_count(&self.0) == 1;
            if quiet && !service.is_anything_due(service.now() + STAYS_FOR).await.unwrap_or(false) {
                return;
            }
        }
    }
}
