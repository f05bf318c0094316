//! A function's life on Lambda.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;

use lambda_http::Error;
use sprag_sandbox::{Driver, Local};
use sprag_store::Store;

use sprag_service::{Parts, Routes, Service, Tokens};

/// Serves one function's routes until Lambda ends the process.
pub async fn serve(routes: Routes) -> Result<(), Error> {
    lambda_http::run(routes.serve(service().await?)).await
}

/// Sets up logging, and makes a service from the function's environment.
pub async fn service() -> Result<Service, Error> {
    lambda_http::tracing::init_default_subscriber();
    let optional = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let required = |name: &str| optional(name).ok_or_else(|| format!("{name} is not set"));
    let (table, tokens) = (
        required("SPRAG_TABLE")?,
        Tokens::new(&required("SPRAG_TOKEN")?, &required("SPRAG_SIGNING_KEY")?),
    );
    // The SDK has no time limit of its own, and API Gateway gives up after 30 seconds.
    let timeouts = TimeoutConfig::builder()
        .operation_attempt_timeout(Duration::from_secs(3))
        .operation_timeout(Duration::from_secs(8));
    let config = aws_config::from_env().timeout_config(timeouts.build()).load().await;
    let driver = optional("SPRAG_DATA").zip(optional("SPRAG_PROGRAM")).map(|(data, program)| {
        Driver::Local(Local {
            program: program.into(),
            data: data.into(),
            options: Default::default(),
            unconfinable: None,
            prices: Default::default(),
        })
    });
    Ok(Service::new(Parts {
        driver,
        ..Parts::new(Store::new(aws_sdk_dynamodb::Client::new(&config), table), tokens)
    }))
}
