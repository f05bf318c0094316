//! The API, called as any program would.

use reqwest::Method;
use serde_json::{Value, json};

use super::eventually;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Requires a problem document that names the cause.
    #[track_caller]
    pub fn refused(self, status: u16, words: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!(problem["status"], status);
        super::says(problem["detail"].as_str().unwrap(), words);
        problem
    }
}

impl Api {
    pub fn new(url: String, token: String) -> Self {
        Self { url, token, client: crate::support::direct().build().unwrap() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub async fn try_send(
        &self,
        method: Method,
        path: &str,
        key: Option<&str>,
        body: String,
    ) -> reqwest::Result<Reply> {
        let mut request = self
            .client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token)
            .body(body);
        if let Some(key) = key {
            request = request.header("idempotency-key", key);
        }
        let reply = request.send().await?;
        let status = reply.status().as_u16();
        let text = reply.text().await?;
        Ok(Reply { status, body: serde_json::from_str(&text).unwrap_or(text.into()) })
    }

    pub async fn send(&self, method: Method, path: &str, body: impl ToString) -> Reply {
        self.try_send(method, path, None, body.to_string()).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body).await
    }

    pub async fn push(&self, name: &str, yaml: &str) -> Reply {
        self.send(Method::PUT, &format!("/v1/workflows/{name}"), yaml).await
    }

    /// Returns the run's id.
    pub async fn start(&self, name: &str, input: Value) -> String {
        let run = self
            .post(&format!("/v1/workflows/{name}/runs"), json!({ "input": input }))
            .await
            .expect(201);
        run["id"].as_str().unwrap().to_owned()
    }

    pub async fn answer(
        &self,
        run: &str,
        gate: &str,
        visit: u64,
        event: &str,
        data: Value,
    ) -> Reply {
        self.post(
            &format!("/v1/runs/{run}/gates/{gate}"),
            json!({ "visit": visit, "event": event, "data": data }),
        )
        .await
    }

    pub async fn run(&self, run: &str) -> Value {
        self.get(&format!("/v1/runs/{run}")).await.expect(200)
    }

    pub async fn until(&self, run: &str, what: &str, reached: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || Some(self.run(run).await).filter(&reached)).await
    }
}
