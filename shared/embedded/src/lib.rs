//! DynamoDB in this process: dynoxide on a file, behind the SDK's own client and no socket.
//! It is a crate of its own so that no Lambda binary contains it.

mod batch;

use std::path::Path;

use anyhow::Context;
use aws_sdk_dynamodb::config::{
    BehaviorVersion, Credentials, Region, StalledStreamProtectionConfig, retry::RetryConfig,
};
use aws_smithy_runtime_api::{
    client::{
        auth::AuthSchemeId,
        http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
        orchestrator::{HttpRequest, HttpResponse},
    },
    http::StatusCode,
};
use dynoxide::{
    actions::{create_table, delete_item, get_item, put_item, query},
    errors::DynoxideError,
    storage::Storage,
};
use futures::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use self::batch::{Batches, broken};

/// The name that the table goes by.
pub const TABLE: &str = "sprag";
/// The region that clients are given.
pub const REGION: &str = "us-east-1";

/// The database has a thread of its own, so that waiting for the disk holds up no request's task.
#[derive(Clone, Debug)]
pub struct Embedded(Batches);

impl Embedded {
    /// Opens or makes the database. Each write is synced to disk before it is acknowledged.
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let name = file.to_str().context("the data folder's path is not UTF-8")?;
        batch::create(file).with_context(|| format!("cannot open {name}"))?;
        let storage = Storage::new(name).with_context(|| format!("cannot open {name}"))?;
        Ok(Self(Batches::start(storage)?))
    }

    /// A client that can reach nothing else. It signs nothing, and its endpoint is never looked at.
    pub fn client(&self) -> aws_sdk_dynamodb::Client {
        let connector = SharedHttpConnector::new(self.clone());
        let config = aws_sdk_dynamodb::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static(REGION))
            .credentials_provider(Credentials::new("local", "local", None, None, "sprag"))
            .auth_scheme_preference([AuthSchemeId::new("noAuth")])
            .allow_no_auth()
            .endpoint_url("http://127.0.0.1")
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        aws_sdk_dynamodb::Client::from_conf(config.build())
    }

    /// Answers one request of DynamoDB's wire protocol, given its `x-amz-target`, with a status and a body.
    pub async fn answer(&self, target: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let reply = match target.rsplit('.').next().unwrap_or_default() {
            "GetItem" => self.ask(body, async |on, it| get_item::execute(on, it).await).await,
            "PutItem" => self.ask(body, async |on, it| put_item::execute(on, it).await).await,
            "DeleteItem" => self.ask(body, async |on, it| delete_item::execute(on, it).await).await,
            "Query" => self.ask(body, async |on, it| query::execute(on, it).await).await,
            "CreateTable" => {
                self.ask(body, async |on, it| create_table::execute(on, it).await).await
            }
            other => Err(DynoxideError::ValidationException(format!(
                "the embedded store does not serve {other}"
            ))),
        };
        reply.map_or_else(
            |error| (error.status_code(), error.to_json().into_bytes()),
            |body| (200, body),
        )
    }

    async fn ask<Q, R>(
        &self,
        body: &[u8],
        operation: impl AsyncFnOnce(&Storage, Q) -> Result<R, DynoxideError> + Send + 'static,
    ) -> Result<Vec<u8>, DynoxideError>
    where
        Q: DeserializeOwned + Send + 'static,
        R: Serialize + Send + 'static,
    {
        let request = serde_json::from_slice(body)
            .map_err(|why| DynoxideError::ValidationException(why.to_string()))?;
        let done = self.0.run(move |storage| {
            operation(storage, request).now_or_never().expect("SQLite never makes a future wait")
        });
        serde_json::to_vec(&done.await?).map_err(broken)
    }
}

impl HttpConnector for Embedded {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let store = self.clone();
        HttpConnectorFuture::new(async move {
            let target = request.headers().get("x-amz-target").unwrap_or_default();
            let (status, body) =
                store.answer(target, request.body().bytes().unwrap_or_default()).await;
            Ok(HttpResponse::new(
                StatusCode::try_from(status).expect("dynoxide's statuses are valid"),
                body.into(),
            ))
        })
    }
}
