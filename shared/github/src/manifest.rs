//! Creates the App. A browser posts [`Manifest::form`] to GitHub and comes back with a code, which
//! [`convert`] turns into credentials within the hour.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Error,
    error::decode,
    host::Host,
    repo::{encode, segment},
};

/// What differs from one deployment's App to another's.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The App's name, which must be free on that GitHub.
    pub name: String,
    /// Its home page.
    pub homepage: String,
    /// Where deliveries go.
    pub webhook_url: String,
    /// Where the browser comes back to, with `code` and `state` in the query.
    pub redirect_url: String,
}

impl Manifest {
    /// The manifest. It has no `workflows` permission, so no push can change what Actions runs.
    pub fn json(&self) -> Value {
        json!({
            "name": self.name,
            "url": self.homepage,
            "hook_attributes": { "url": self.webhook_url, "active": true },
            "redirect_url": self.redirect_url,
            "public": false,
            "default_permissions": {
                "checks": "read",
                "contents": "write",
                "issues": "write",
                "metadata": "read",
                "pull_requests": "write",
                "statuses": "read",
            },
            "default_events": [
                "check_run",
                "check_suite",
                "issue_comment",
                "issues",
                "pull_request",
                "pull_request_review",
                "pull_request_review_comment",
                "push",
                "status",
            ],
        })
    }

    /// A page that posts the manifest, for an organisation or else for whoever is signed in.
    /// `state` is an unguessable value, which the caller checks when the browser comes back.
    pub fn form(
        &self,
        api_url: &str,
        organization: Option<&str>,
        state: &str,
    ) -> Result<String, Error> {
        let owner = match organization {
            Some(name) => format!("/organizations/{}", segment(name)?),
            None => String::new(),
        };
        let path = format!("{owner}/settings/apps/new?state={}", encode(state));
        let action = escape(&Host::new(api_url)?.web(&path));
        let manifest = escape(&self.json().to_string());
        Ok(format!(
            r#"<!doctype html>
<meta charset="utf-8">
<title>Create sprag's GitHub App</title>
<form method="post" action="{action}">
<input type="hidden" name="manifest" value="{manifest}">
<button>Create the App on GitHub</button>
</form>
<script>document.forms[0].submit()</script>
"#
        ))
    }
}

/// A new App's name and secrets.
#[derive(Clone, Deserialize)]
pub struct Credentials {
    /// Its id.
    pub id: u64,
    /// Its name in URLs, and in its bot's login.
    pub slug: String,
    /// Its page. `/installations/new` below that installs it.
    pub html_url: String,
    /// Its private key.
    pub pem: String,
    /// What signs its deliveries.
    pub webhook_secret: Option<String>,
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Credentials").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Trades the code for the App's credentials. A code works once.
pub async fn convert(api_url: &str, code: &str) -> Result<Credentials, Error> {
    let host = Host::new(api_url)?;
    let url = host.api(&format!("/app-manifests/{}/conversions", segment(code)?));
    decode(host.send(Method::POST, &url, None, None).await?.success()?.body)
}

fn escape(attribute: &str) -> String {
    attribute.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;")
}
