//! Alarms as delayed SQS messages.

use std::sync::Arc;

use serde_json::json;
use sprag_service::Alarm;

use crate::account::Account;

/// No trace header is passed on, so Lambda does not take a chain of alarms for a loop.
pub(crate) fn alarm(account: Arc<Account>, url: String) -> Alarm {
    Alarm::Queue(Box::new(move |what, delay| {
        let account = account.clone();
        let message = json!({
            "QueueUrl": url,
            "MessageBody": json!(what).to_string(),
            // Rounded up, since an early message finds nothing to do.
            "DelaySeconds": delay.as_millis().div_ceil(1000) as u64,
        });
        Box::pin(async move {
            account.call(("sqs", "1.0"), "AmazonSQS.SendMessage", message).await.map(drop)
        })
    }))
}
