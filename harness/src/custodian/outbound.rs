//! Requests that carry a secret out of the sandbox.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use tokio::sync::OnceCell;

const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// One client for plain HTTP and one for TLS, which needs the system's certificates loaded.
#[derive(Default)]
pub(super) struct Outbound([OnceCell<reqwest::Client>; 2]);

impl Outbound {
    /// It follows no redirect, which would carry the secret to another host.
    pub async fn to(&self, url: &str) -> reqwest::Result<&reqwest::Client> {
        let plain = url.starts_with("http:");
        let build = async || {
            let client = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(20))
                .read_timeout(LONGEST_SILENCE);
            if plain { client.tls_certs_only([]).build() } else { client.build() }
        };
        self.0[usize::from(plain)].get_or_try_init(build).await
    }
}

pub(super) fn only(headers: &HeaderMap, names: &[&'static str]) -> HeaderMap {
    names
        .iter()
        .filter_map(|name| Some((HeaderName::from_static(name), headers.get(*name)?.clone())))
        .collect()
}
