//! Does what runs are due for: timers, unfinished outbox entries, dead sandboxes and retention.

use serde_json::{Value, json};
use sprag_service::Service;

/// Handles one tick of the once-a-minute schedule, and says how many runs were due.
pub async fn tick(service: &Service) -> Result<Value, lambda_runtime::Error> {
    let woken = service.sweep(service.now(), false).await?;
    service.remove_orphans(false).await;
    Ok(json!({ "woken": woken }))
}
