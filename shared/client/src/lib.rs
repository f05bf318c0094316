//! Calls sprag's HTTP API, for the command line and for custodians.

pub mod live;
pub mod local;

use std::time::Duration;

pub use reqwest::Method;
use serde::{Serialize, de::DeserializeOwned};
use sprag_protocol::api::Problem;

/// Longer than any poll is held.
const TIMEOUT: Duration = Duration::from_secs(45);

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API said no.
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    /// No reply came. The request may have been carried out all the same.
    #[error("{0}")]
    Unreachable(String),
}

impl Error {
    /// The HTTP status, if there was a reply.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(problem) => Some(problem.status),
            Self::Unreachable(_) => None,
        }
    }

    /// Whether the same call may yet work. A repeat moves nothing twice.
    pub fn is_passing(&self) -> bool {
        self.status().is_none_or(|status| [429, 502, 503, 504].contains(&status))
    }
}

/// One request, which can be sent any number of times.
#[derive(Clone, Debug)]
pub struct Call {
    method: Method,
    path: String,
    headers: Vec<(&'static str, String)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Call {
    /// A GET. `path` starts with a slash, and may end with a query.
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), headers: Vec::new(), body: Vec::new() }
    }

    /// A POST of JSON.
    pub fn post(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::new(
            Method::POST,
            path,
            "application/json",
            serde_json::to_vec(body).expect("requests encode as JSON"),
        )
    }

    /// A request with a body of any type.
    pub fn new(method: Method, path: impl Into<String>, media_type: &str, body: Vec<u8>) -> Self {
        Self { method, body, ..Self::get(path) }.header("content-type", media_type)
    }

    /// Adds a header.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// A pool of connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    timeout: Option<Duration>,
}

impl Client {
    /// For a deployment anywhere.
    pub fn remote() -> Result<Self, Error> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build();
        Ok(Self { http: http.map_err(unreachable)?, timeout: Some(TIMEOUT) })
    }

    /// For plain HTTP on loopback: no proxy sees its tokens, and no certificates are loaded.
    pub fn loopback() -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([])
            .build();
        Self { http: http.expect("a client with no certificates builds"), timeout: Some(TIMEOUT) }
    }

    /// The same client, waiting for as long as a reply takes.
    pub fn patient(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// Sends a call once.
    pub async fn send<T: DeserializeOwned>(
        &self,
        url: &str,
        token: &str,
        call: &Call,
    ) -> Result<T, Error> {
        self.stream(url, token, call, call.body.clone().into()).await
    }

    /// Sends a call once, with another body in place of its own.
    pub async fn stream<T: DeserializeOwned>(
        &self,
        url: &str,
        token: &str,
        call: &Call,
        body: reqwest::Body,
    ) -> Result<T, Error> {
        let mut request = self
            .http
            .request(call.method.clone(), format!("{}{}", url.trim_end_matches('/'), call.path));
        for (name, value) in &call.headers {
            request = request.header(*name, value);
        }
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        let reply = request.bearer_auth(token).body(body).send().await.map_err(unreachable)?;
        let status = reply.status();
        let body = reply.bytes().await.map_err(unreachable)?;
        let foreign = || {
            let start: String = String::from_utf8_lossy(&body).chars().take(200).collect();
            Problem::new(
                status.as_u16(),
                "",
                format!("{url} replied {status}, and not as sprag does: {start}"),
            )
        };
        if status.is_success() {
            serde_json::from_slice(&body).map_err(|_| Error::Refused(Box::new(foreign())))
        } else {
            Err(Error::Refused(Box::new(
                serde_json::from_slice(&body).unwrap_or_else(|_| foreign()),
            )))
        }
    }
}

fn unreachable(error: reqwest::Error) -> Error {
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Error::Unreachable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
