//! Signed calls to AWS. The few that sprag makes beside DynamoDB's are not worth an SDK crate each.

use std::time::{Duration, SystemTime};

use aws_sdk_dynamodb::config::{
    BehaviorVersion, Credentials, IdentityCache, Region, StalledStreamProtectionConfig,
    retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use lambda_runtime::Error;
use reqwest::{Certificate, Method, StatusCode, redirect::Policy};
use serde_json::Value;

use crate::{optional, required};

/// API Gateway gives up after 30 seconds, and a request makes several calls.
const ATTEMPT: Duration = Duration::from_secs(3);
const OPERATION: Duration = Duration::from_secs(8);
const MOST_TRIES: u32 = 3;

/// The function's role. Lambda puts it in the environment, so nothing else is ever asked for it.
pub(crate) struct Account {
    region: String,
    credentials: Credentials,
    endpoint: Option<String>,
    http: reqwest::Client,
}

impl Account {
    pub fn from_env() -> Result<Self, Error> {
        let (id, key) = (required("AWS_ACCESS_KEY_ID")?, required("AWS_SECRET_ACCESS_KEY")?);
        // Reading the system's roots would be the slowest part of a cold start.
        let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
        let mut roots =
            roots.map(|der| Certificate::from_der(der)).collect::<Result<Vec<_>, _>>()?;
        if let Some(file) = optional("AWS_CA_BUNDLE") {
            roots.extend(Certificate::from_pem_bundle(crate::read(file.as_ref())?.as_bytes())?);
        }
        let http = reqwest::Client::builder().tls_certs_only(roots).no_proxy();
        Ok(Self {
            region: required("AWS_REGION")?,
            credentials: Credentials::new(id, key, optional("AWS_SESSION_TOKEN"), None, "lambda"),
            endpoint: optional("AWS_ENDPOINT_URL"),
            http: http.redirect(Policy::none()).timeout(ATTEMPT).build()?,
        })
    }

    pub fn dynamodb(&self) -> aws_sdk_dynamodb::Client {
        let connector = SharedHttpConnector::new(Connector(self.http.clone()));
        let mut config = aws_sdk_dynamodb::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .credentials_provider(self.credentials.clone())
            .identity_cache(IdentityCache::no_cache())
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(25)))
            .timeout_config(TimeoutConfig::builder().operation_timeout(OPERATION).build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        config.set_endpoint_url(self.endpoint.clone());
        aws_sdk_dynamodb::Client::from_conf(config.build())
    }

    /// A service's own address in this region.
    pub fn address(&self, service: &str) -> String {
        let china = if self.region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://{service}.{}.amazonaws.com{china}", self.region)
    }

    pub fn sign(
        &self,
        service: &str,
        request: SignableRequest,
        settings: SigningSettings,
    ) -> Result<SigningInstructions, Error> {
        let identity = self.credentials.clone().into();
        let signer = SigningParams::builder().identity(&identity).region(&self.region);
        let signer = signer.name(service).time(SystemTime::now()).settings(settings).build()?;
        Ok(sign(request, &signer.into())?.into_parts().0)
    }

    /// Sends a request that is safe to repeat. A connection may have died while Lambda was frozen.
    pub async fn send(
        &self,
        service: &str,
        (method, url): (Method, &str),
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<(StatusCode, Value), Error> {
        let bytes = SignableBody::Bytes(body.as_bytes());
        let signable = SignableRequest::new(method.as_str(), url, headers.iter().copied(), bytes)?;
        let signature = self.sign(service, signable, SigningSettings::default())?;
        for tries in 1.. {
            let request = self.http.request(method.clone(), url).body(body.clone());
            let headers = headers.iter().copied().chain(signature.headers());
            let request =
                headers.fold(request, |request, (name, value)| request.header(name, value));
            match request.send().await {
                Ok(reply) if !reply.status().is_server_error() || tries == MOST_TRIES => {
                    let status = reply.status();
                    return Ok((status, reply.json().await.unwrap_or_default()));
                }
                Err(error) if tries == MOST_TRIES => {
                    return Err(
                        format!("{service} cannot be reached: {:?}", error.without_url()).into()
                    );
                }
                _ => tokio::time::sleep(Duration::from_millis(10 << tries)).await,
            }
        }
        unreachable!("the loop returns")
    }

    /// One call in AWS's JSON protocol. A refusal's text has its type in it.
    pub async fn call(
        &self,
        (service, version): (&str, &str),
        target: &str,
        body: Value,
    ) -> Result<Value, String> {
        let address = self.endpoint.clone().unwrap_or_else(|| self.address(service));
        let url = format!("{}/", address.trim_end_matches('/'));
        let media = format!("application/x-amz-json-{version}");
        let headers = [("content-type", media.as_str()), ("x-amz-target", target)];
        let sent = self.send(service, (Method::POST, &url), &headers, body.to_string()).await;
        match sent.map_err(|why| why.to_string())? {
            (status, reply) if status.is_success() && !reply.is_null() => Ok(reply),
            (status, reply) => Err(format!("{service} replied {status}: {reply}")),
        }
    }
}

/// Lends the SDK the one client, so that TLS is set up once.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        let send = async move {
            let mut sent = client.request(request.method().parse()?, request.uri());
            for (name, value) in request.headers() {
                sent = sent.header(name, value);
            }
            let sent = sent.body(request.body().bytes().unwrap_or_default().to_vec());
            let reply = sent.send().await.map_err(reqwest::Error::without_url)?;
            let (status, headers) = (reply.status().into(), reply.headers().clone().try_into()?);
            let mut response = HttpResponse::new(status, reply.bytes().await?.into());
            *response.headers_mut() = headers;
            Ok::<_, Error>(response)
        };
        HttpConnectorFuture::new(async move { send.await.map_err(ConnectorError::io) })
    }
}
