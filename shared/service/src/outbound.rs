//! The `http` invocation.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, header, redirect::Policy};
use serde_json::{Value, json};
use sprag_protocol::{
    invocation::{Header, Http},
    settings::secret_variable,
};
use sprag_run::Performed;

use crate::{Error, Secrets, Service, perform::Attempted};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

fn without_reply(outcome: &str, why: impl ToString) -> Attempted {
    Attempted::Gave(json!({ "outcome": outcome, "status": null, "body": why.to_string() }))
}

impl Service {
    /// Where secrets are the user's own environment, the deployment file need not list them.
    pub(crate) fn allow_secret(&self, name: &str, url: &str) -> Result<(), String> {
        let settings = &self.parts.settings;
        let unlisted =
            matches!(self.parts.secrets, Secrets::Environment) && settings.secrets.is_empty();
        if unlisted { Ok(()) } else { settings.allow_secret(name, url) }
    }

    /// `lapsed` says that an earlier attempt may have sent it.
    pub(crate) async fn send_http(
        &self,
        http: Http,
        key: String,
        lapsed: bool,
    ) -> Result<Attempted, Error> {
        if lapsed && !http.idempotent {
            return Ok(without_reply(
                "unknown",
                "it may have been sent, and is not safe to send again",
            ));
        }
        let (mut headers, mut secrets) = (Vec::new(), Vec::new());
        for (name, value) in &http.headers {
            headers.push((
                name.as_str(),
                match value {
                    Header::Text(text) => text.clone(),
                    Header::Secret { secret, prefix } => {
                        let variable = secret_variable(secret);
                        let found = self
                            .secret(&variable)
                            .await?
                            .ok_or(format!("there is no secret `{secret}`; set {variable}"));
                        match self.allow_secret(secret, &http.url).and(found) {
                            Ok(found) => format!("{prefix}{}", secrets.push_mut(found)),
                            Err(why) => return Ok(Performed::Refused(why).into()),
                        }
                    }
                },
            ));
        }
        if !http.headers.contains_key("idempotency-key") {
            headers.push(("idempotency-key", key));
        }
        let reply = async {
            let request = request(&http, headers, !secrets.is_empty())?;
            read((self.parts.web)(request).await?, &secrets).await
        };
        Ok(reply.await.unwrap_or_else(|error| {
            let outcome = match &error {
                error if error.is_connect() || error.is_builder() => "failed",
                error if error.is_timeout() => "timeout",
                _ if http.idempotent => "failed",
                _ => "unknown",
            };
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            without_reply(outcome, causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        }))
    }
}

/// A redirect is followed only on the same host, and not at all with a secret, which may be allowed
/// for one path alone.
fn request(
    http: &Http,
    headers: Vec<(&str, String)>,
    has_secret: bool,
) -> reqwest::Result<RequestBuilder> {
    let redirects = Policy::custom(move |next| {
        let same =
            next.previous().first().is_some_and(|first| first.origin() == next.url().origin());
        if same && !has_secret && next.previous().len() <= MOST_REDIRECTS {
            next.follow()
        } else {
            next.stop()
        }
    });
    let timeout = http.timeout_ms.map_or(TIMEOUT, Duration::from_millis).min(TIMEOUT);
    let client = Client::builder().redirect(redirects).timeout(timeout).user_agent("sprag");
    let client = if http.url.starts_with("http:") { client.tls_certs_only([]) } else { client };
    let request = client.build()?.request(http.method.parse().unwrap_or_default(), &http.url);
    let request =
        headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    Ok(http.json.iter().fold(request, RequestBuilder::json))
}

async fn read(mut reply: Response, secrets: &[String]) -> reqwest::Result<Attempted> {
    let (status, mut bytes) = (reply.status().as_u16(), Vec::new());
    let is_json = reply
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|media| media.to_str().is_ok_and(|media| media.contains("json")));
    while let Some(piece) = reply.chunk().await? {
        bytes.extend_from_slice(&piece);
        if bytes.len() > LARGEST_REPLY {
            let why = format!("the reply is larger than the limit of {} MiB", LARGEST_REPLY >> 20);
            return Ok(Attempted::Gave(
                json!({ "outcome": "failed", "status": status, "body": why }),
            ));
        }
    }
    // JSON is written anew before it is masked, since it can spell a secret with escapes.
    let parsed = serde_json::from_slice::<Value>(&bytes).ok().filter(|_| is_json);
    let body = parsed.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into()).to_string();
    let masked = secrets.iter().fold(body, |body, secret| {
        body.replace(json!(secret).to_string().trim_matches('"'), "[secret]")
    });
    let body = serde_json::from_str(&masked).unwrap_or(Value::String(masked));
    Ok(Attempted::Gave(json!({ "outcome": "responded", "status": status, "body": body })))
}
