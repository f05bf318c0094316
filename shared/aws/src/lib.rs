//! A function's life on Lambda: its service, made from the environment, and its invocations.
//!
//! Nothing is fetched before a request needs it, and every call to AWS shares one HTTP client.

mod account;
mod cluster;
mod gateway;
mod http;
mod keys;
mod log;
mod metrics;
mod queue;
mod vault;

use std::{path::Path, sync::Arc};

use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::{Serialize, de::DeserializeOwned};
use sprag_protocol::settings::Settings;
use sprag_sandbox::{Driver, Local};
use sprag_service::{Alarm, Feed, Parts, Secrets, Service};
use sprag_store::Store;

use self::{account::Account, cluster::Cluster, keys::Keys, log::Log, vault::Vault};
pub use self::{
    http::{serve, serve_with_sockets},
    keys::Holds,
};

/// One process of one function.
pub struct Function {
    /// Its service.
    pub service: Service,
    keys: Keys,
    cluster: Option<Arc<Cluster>>,
    log: Log,
}

fn optional(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn required(name: &str) -> Result<String, String> {
    optional(name).ok_or_else(|| {
        format!("{name} is not set; on this machine, start the functions with `sprag dev --lambda`")
    })
}

fn read(file: &Path) -> Result<String, String> {
    std::fs::read_to_string(file).map_err(|why| format!("cannot read {}: {why}", file.display()))
}

impl Function {
    /// Sets up logging and the service, with no call to anything.
    pub fn from_env() -> Result<Self, Error> {
        let (table, file) = (required("SPRAG_TABLE")?, required("SPRAG_SETTINGS")?);
        let settings: Arc<Settings> = serde_json::from_str(&read(file.as_ref())?)?;
        let log = Log::install(&settings.name);
        let account = Arc::new(Account::from_env()?);
        let vault = optional("SPRAG_VAULT").map(|prefix| Vault::new(account.clone(), prefix));
        let keys = Keys::new(vault.clone())?;
        let secrets = || vault.clone().map_or(Secrets::Environment, Vault::secrets);
        let mut cluster = None;
        let driver = if let Some(local) = optional("SPRAG_LOCAL") {
            let (program, data, options, unconfinable) = serde_json::from_str(&local)?;
            let prices = settings.prices.clone();
            Some(Driver::Local(Local { program, data, options, unconfinable, prices }))
        } else if settings.kubernetes.is_some() {
            let made = Cluster::new(account.clone(), settings.clone(), secrets(), &file, &table);
            Some(Driver::Kubernetes(Box::new(cluster.insert(made).driver()?)))
        } else {
            None
        };
        let service = Service::new(Parts {
            settings,
            secrets: secrets(),
            driver,
            alarm: optional("SPRAG_QUEUE_URL")
                .map_or(Alarm::None, |url| queue::alarm(account.clone(), url)),
            feed: optional("SPRAG_LIVE_URL")
                .map_or_else(Feed::default, |url| gateway::feed(account.clone(), url)),
            ..Parts::new(Store::new(account.dynamodb(), table), keys.tokens.clone())
        });
        Ok(Self { service, keys, cluster, log })
    }

    /// Handles events other than HTTP requests until Lambda ends the process.
    pub async fn run<E: DeserializeOwned, R: Serialize>(
        &self,
        holds: Holds,
        handler: impl AsyncFn(E) -> Result<R, Error>,
    ) -> Result<(), Error> {
        let invoke = async |event: LambdaEvent<E>| {
            let _invocation = self.log.begin(&event.context.request_id);
            self.keys.refresh(holds).await?;
            handler(event.payload).await
        };
        lambda_runtime::run(service_fn(&invoke)).await
    }

    /// Tries the cluster with this function's own credentials, if the deployment has one.
    pub async fn try_cluster(&self) -> Result<(), String> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.driver()?.list(&[]).await.map(drop).map_err(|why| why.to_string())
    }
}
