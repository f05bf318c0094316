//! The `wake` function.

use lambda_runtime::{LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    let service = sprag_aws::service().await?;
    lambda_runtime::run(service_fn(|_: LambdaEvent<serde_json::Value>| sprag_wake::tick(&service)))
        .await
}
