use std::{pin::Pin, sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, Response, header::HeaderMap, redirect::Policy};
use serde_json::Value;
use url::Url;

use crate::{Error, repo::Repo};

/// GitHub ends a request itself after ten seconds.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Sends a request: over the network, or into a simulation.
pub type Web = Arc<dyn Fn(RequestBuilder) -> Sending + Send + Sync>;
type Sending = Pin<Box<dyn Future<Output = reqwest::Result<Response>> + Send>>;

/// The real network.
pub fn network() -> Web {
    Arc::new(|request| Box::pin(request.send()))
}

/// One GitHub: github.com, a ghe.com tenant or an Enterprise Server.
pub(crate) struct Host {
    api: Url,
    web: Url,
    http: reqwest::Client,
    pub through: Web,
}

pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Host {
    pub fn new(api_url: &str) -> Result<Self, Error> {
        let invalid = |why: &str| Error::Invalid(format!("GitHub's API URL `{api_url}` {why}"));
        let api = Url::parse(api_url).map_err(|_| invalid("is not a URL"))?;
        let origin = api.origin();
        // A renamed repository redirects.
        let redirects = Policy::custom(move |to| {
            if to.url().origin() == origin && to.previous().len() < 4 {
                to.follow()
            } else {
                to.stop()
            }
        });
        let http = reqwest::Client::builder()
            .user_agent(concat!("sprag/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT)
            .redirect(redirects);
        let http = match api.scheme() {
            "https" => http,
            "http" if is_local(&api) => http.no_proxy().tls_certs_only([]),
            _ => return Err(invalid("must use https")),
        };
        let mut web = api.join("/").map_err(|_| invalid("has no host"))?;
        if let (Some(host), "/") = (api.domain().and_then(|d| d.strip_prefix("api.")), api.path()) {
            web.set_host(Some(host)).map_err(|_| invalid("has no host"))?;
        }
        let http = http.build().map_err(|error| invalid(&format!("cannot be used: {error}")))?;
        Ok(Self { api, web, http, through: network() })
    }

    /// `path` starts with a slash, and may end with a query.
    pub fn api(&self, path: &str) -> String {
        format!("{}{path}", self.api.as_str().trim_end_matches('/'))
    }

    pub fn web(&self, path: &str) -> String {
        format!("{}{path}", self.web.as_str().trim_end_matches('/'))
    }

    pub fn repo_of(&self, clone_url: &str) -> Option<String> {
        let url = match clone_url.strip_prefix("git@") {
            Some(scp) => Url::parse(&format!("ssh://{}", scp.replacen(':', "/", 1))),
            None => Url::parse(clone_url),
        };
        let url = url.ok().filter(|url| match url.scheme() {
            "ssh" => url.host_str() == self.web.host_str(),
            _ => url.origin() == self.web.origin(),
        })?;
        let path = url.path().trim_matches('/');
        Some(Repo::parse(path.strip_suffix(".git").unwrap_or(path)).ok()?.to_string())
    }

    /// The page after this one. It is an error for it to be elsewhere: the token would go with the
    /// request, and stopping short would pass off part of a list as the whole.
    pub fn next_page(&self, reply: &Reply) -> Result<Option<String>, Error> {
        let links = reply.header("link").unwrap_or_default().split('<');
        let mut links = links.filter_map(|link| link.split_once('>'));
        let Some((next, _)) = links.find(|(_, rel)| rel.contains(r#"rel="next""#)) else {
            return Ok(None);
        };
        match Url::parse(next) {
            Ok(url) if url.origin() == self.api.origin() => Ok(Some(url.into())),
            _ => Err(Error::Invalid(format!("the next page, {next}, is not at {}", self.api))),
        }
    }

    pub async fn send(
        &self,
        method: Method,
        url: &str,
        bearer: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let mut request = self
            .http
            .request(method.clone(), url)
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(bearer) = bearer {
            request = request.bearer_auth(bearer);
        }
        request = match body {
            Some(body) => request.json(body),
            None if method == Method::POST => request.header("content-length", 0),
            None => request,
        };
        let response = (self.through)(request).await.map_err(Error::lost)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = response.bytes().await.map_err(Error::lost)?;
        let body = match serde_json::from_slice(&bytes) {
            Ok(body) => body,
            Err(_) if bytes.is_empty() || !status.is_success() => Value::Null,
            Err(error) => return Err(Error::Passing(format!("it is not JSON: {error}"))),
        };
        Ok(Reply { status: status.as_u16(), headers, body })
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn success(self) -> Result<Self, Error> {
        match self.status {
            200..300 => Ok(self),
            status => Err(Error::from_reply(status, &self.body)),
        }
    }
}

/// Private addresses count, since a stand-in for GitHub that pods must reach cannot be on loopback.
fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(ip)) => ip.is_loopback() || ip.is_private(),
        Some(url::Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}
