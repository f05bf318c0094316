//! The `live` function. Both of API Gateway's APIs invoke it.

#![recursion_limit = "256"]

use lambda_http::{Adapter, Error, tower::ServiceExt};
use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let service = &sprag_aws::service().await?;
    let router = &sprag_live::routes().serve(service.clone());
    lambda_runtime::run(service_fn(async |LambdaEvent::<Value> { payload, context }| {
        if sprag_live::is_socket_event(&payload) {
            return Ok::<_, Error>(sprag_live::socket_event(service, &payload).await);
        }
        let request = LambdaEvent::new(serde_json::from_str(&payload.to_string())?, context);
        Ok(serde_json::to_value(Adapter::from(router.clone()).oneshot(request).await?)?)
    }))
    .await
}
