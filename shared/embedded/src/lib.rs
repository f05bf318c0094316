//! DynamoDB in this process: dynoxide on a file, behind the SDK's own client and no socket.
//! It is a crate of its own so that no Lambda binary contains it.

use std::{path::Path, sync::mpsc};

use anyhow::Context;
use aws_sdk_dynamodb::config::{
    BehaviorVersion, Credentials, Region, StalledStreamProtectionConfig, retry::RetryConfig,
};
use aws_smithy_runtime_api::{
    client::{
        http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
        orchestrator::{HttpRequest, HttpResponse},
    },
    http::StatusCode,
};
use dynoxide::{Database, errors::DynoxideError};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

/// The name that the table goes by.
pub const TABLE: &str = "sprag";
/// The region that clients are given.
pub const REGION: &str = "us-east-1";

type Job = Box<dyn FnOnce(&Database) + Send>;

/// The database has a thread of its own, so that waiting for the disk holds up no request's task.
#[derive(Clone, Debug)]
pub struct Embedded(mpsc::Sender<Job>);

impl Embedded {
    /// Opens or makes the database. Each write is synced to disk before it is acknowledged.
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let name = file.to_str().context("the data folder's path is not UTF-8")?;
        let database = Database::new(name).with_context(|| format!("cannot open {name}"))?;
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || queue.into_iter().for_each(|job| job(&database)))?;
        Ok(Self(jobs))
    }

    /// A client that can reach nothing else. Its credentials and endpoint are never looked at.
    pub fn client(&self) -> aws_sdk_dynamodb::Client {
        let connector = SharedHttpConnector::new(self.clone());
        let config = aws_sdk_dynamodb::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static(REGION))
            .credentials_provider(Credentials::new("local", "local", None, None, "sprag"))
            .endpoint_url("http://127.0.0.1")
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        aws_sdk_dynamodb::Client::from_conf(config.build())
    }

    /// Answers one request of DynamoDB's wire protocol, given its `x-amz-target`, with a status and a body.
    pub async fn answer(&self, target: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let reply = match target.rsplit('.').next().unwrap_or_default() {
            "GetItem" => self.ask(body, Database::get_item).await,
            "PutItem" => self.ask(body, Database::put_item).await,
            "DeleteItem" => self.ask(body, Database::delete_item).await,
            "Query" => self.ask(body, Database::query).await,
            "CreateTable" => self.ask(body, Database::create_table).await,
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
        operation: fn(&Database, Q) -> Result<R, DynoxideError>,
    ) -> Result<Vec<u8>, DynoxideError>
    where
        Q: DeserializeOwned + Send + 'static,
        R: Serialize + Send + 'static,
    {
        let broken =
            |why: &dyn std::fmt::Display| DynoxideError::InternalServerError(why.to_string());
        let request = serde_json::from_slice(body)
            .map_err(|why| DynoxideError::ValidationException(why.to_string()))?;
        let (reply, replied) = oneshot::channel();
        self.0
            .send(Box::new(move |database| drop(reply.send(operation(database, request)))))
            .map_err(|why| broken(&why))?;
        serde_json::to_vec(&replied.await.map_err(|why| broken(&why))??).map_err(|why| broken(&why))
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
