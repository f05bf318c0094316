//! Does what is due: timers, unfinished outbox entries, dead sandboxes and retention.

use std::collections::BTreeMap;

use futures::future::join_all;
use lambda_runtime::Error;
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_aws::Function;
use sprag_service::{Ring, Service};

/// What `wake` is invoked with. One with neither field is a tick of the schedule.
#[derive(Deserialize)]
pub struct Event {
    /// Alarms from the queue.
    #[serde(rename = "Records")]
    records: Option<Vec<Message>>,
    /// From `sprag doctor`, which asks whether a function can reach the cluster.
    #[serde(default)]
    doctor: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    message_id: String,
    body: Option<String>,
}

/// Handles one event.
pub async fn handle(function: &Function, event: Event) -> Result<Value, Error> {
    match event.records {
        Some(messages) => Ok(ring(&function.service, messages).await),
        None if event.doctor => Ok(json!({ "problem": function.try_cluster().await.err() })),
        None => tick(&function.service).await,
    }
}

/// Handles one tick of the once-a-minute schedule, and says how much was due.
pub async fn tick(service: &Service) -> Result<Value, Error> {
    // Side by side, so that a long sweep holds up neither of the others.
    let (woken, ahead, ()) = tokio::join!(
        service.sweep(service.now(), false),
        service.look_ahead(),
        service.remove_orphans(false)
    );
    ahead?;
    Ok(json!({ "woken": woken? }))
}

/// Names only the messages that failed, so that SQS sends no other again.
async fn ring(service: &Service, messages: Vec<Message>) -> Value {
    let (mut alarms, mut failed) = (BTreeMap::<Ring, Vec<String>>::new(), Vec::new());
    for Message { message_id, body } in messages {
        match serde_json::from_str(&body.unwrap_or_default()) {
            Ok(what) => alarms.entry(what).or_default().push(message_id),
            Err(_) => {
                tracing::error!(message_id, "a message is not an alarm");
                failed.push(message_id);
            }
        }
    }
    let answer = async |(what, ids)| if service.ring(what).await { Vec::new() } else { ids };
    failed.extend(join_all(alarms.into_iter().map(answer)).await.concat());
    let failed: Vec<_> = failed.iter().map(|id| json!({ "itemIdentifier": id })).collect();
    json!({ "batchItemFailures": failed })
}
