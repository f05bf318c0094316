//! A scripted model. It speaks each provider's API, streamed or not.

mod dialects;

use std::{collections::VecDeque, sync::Mutex};

use serde_json::Value;
use serde_json::json;
use sprag_protocol::model::Dialect;
use wiremock::{Mock, MockServer, Request, matchers};

use super::Lab;

pub const KEY: &str = "the-real-model-key";

/// One reply of the model.
#[derive(Clone)]
pub enum Line {
    /// For OpenAI's responses, a tool in a namespace is named `namespace.tool`.
    Call(&'static str, Value),
    Say(&'static str),
    Fail(u16),
    /// Never replies.
    Stall,
}

pub struct Model(MockServer);

impl Model {
    /// Serves `scripted/m` for the lab. Once the script runs out, its last line repeats.
    pub async fn serve(lab: &mut Lab, script: impl IntoIterator<Item = Line>) -> Self {
        Self::serve_as(lab, "scripted/m", script).await
    }

    /// Serves as the provider of `model`. Each reply uses 100 tokens of input and 10 of output.
    pub async fn serve_as(
        lab: &mut Lab,
        model: &str,
        script: impl IntoIterator<Item = Line>,
    ) -> Self {
        let (server, model) =
            (lab.server().await, sprag_protocol::model::Model::parse(model).unwrap());
        let script = Mutex::new((0, VecDeque::from_iter(script)));
        let reply = move |request: &Request| {
            let (count, lines) = &mut *script.lock().unwrap();
            *count += 1;
            let line = match lines.len() {
                _ if is_aside(request) => Line::Say("An aside."),
                1 => lines[0].clone(),
                _ => lines.pop_front().unwrap(),
            };
            dialects::respond(request, line, *count)
        };
        let (header, key, version) = match model.dialect() {
            Dialect::Anthropic => ("x-api-key", KEY.to_owned(), ""),
            Dialect::Gemini => ("x-goog-api-key", KEY.to_owned(), ""),
            Dialect::OpenAi => ("authorization", format!("Bearer {KEY}"), "/v1"),
        };
        Mock::given(matchers::header(header, &*key)).respond_with(reply).mount(&server).await;
        let (key, url) = model.variables();
        lab.set(&url, format!("{}{version}", server.uri()));
        lab.set(&key, KEY);
        Self(server)
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.0.uri())
    }

    /// The requests that the script answered.
    pub async fn requests(&self) -> Vec<Value> {
        let all = self.0.received_requests().await.unwrap();
        all.iter().filter(|one| !is_aside(one)).map(|one| one.body_json().unwrap()).collect()
    }

    /// The tokens of a reply to every request so far, asides included.
    pub async fn tokens(&self) -> usize {
        110 * self.0.received_requests().await.unwrap().len()
    }
}

/// Whether an agent asks this for its own ends, such as a title for the conversation.
fn is_aside(request: &Request) -> bool {
    let body: Value = request.body_json().unwrap();
    ["/output_config/format", "/text/format"].iter().any(|place| body.pointer(place).is_some())
}

/// OpenCode's call of a shell.
pub fn shell(command: &str) -> Line {
    Line::Call("bash", json!({ "command": command, "description": "A step" }))
}

/// OpenCode's pick of `finish`.
pub fn finish(summary: &str) -> Line {
    Line::Call("sprag_finish", json!({ "summary": summary }))
}
