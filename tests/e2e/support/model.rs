//! A scripted model that speaks OpenAI's chat completions, streamed.

use std::{collections::VecDeque, sync::Mutex};

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use super::Lab;

pub const KEY: &str = "the-real-model-key";

/// One reply of the model.
#[derive(Clone)]
pub enum Line {
    Call(&'static str, Value),
    Say(&'static str),
    Fail(u16),
}

pub struct Model(MockServer);

impl Model {
    /// Serves `scripted/m` for the lab. Once the script runs out, its last line repeats.
    pub async fn serve(lab: &mut Lab, script: impl IntoIterator<Item = Line>) -> Self {
        let server = lab.server().await;
        let script = Mutex::new((0, VecDeque::from_iter(script)));
        let reply = move |_: &Request| {
            let (count, lines) = &mut *script.lock().unwrap();
            *count += 1;
            respond(
                if lines.len() > 1 { lines.pop_front().unwrap() } else { lines[0].clone() },
                *count,
            )
        };
        let bearer = format!("Bearer {KEY}");
        Mock::given(matchers::path("/v1/chat/completions"))
            .and(matchers::header("authorization", &*bearer))
            .respond_with(reply)
            .mount(&server)
            .await;
        lab.set("SCRIPTED_BASE_URL", format!("{}/v1", server.uri()));
        lab.set("SCRIPTED_API_KEY", KEY);
        Self(server)
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.0.uri())
    }

    pub async fn requests(&self) -> Vec<Value> {
        self.0
            .received_requests()
            .await
            .unwrap()
            .iter()
            .map(|request| request.body_json().unwrap())
            .collect()
    }
}

fn respond(line: Line, count: u32) -> ResponseTemplate {
    let (delta, reason) = match line {
        Line::Fail(status) => {
            let error = json!({ "error": { "message": format!("scripted failure for {KEY}") } });
            return ResponseTemplate::new(status)
                .insert_header("retry-after-ms", "10")
                .set_body_json(error);
        }
        Line::Say(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Line::Call(name, arguments) => {
            let call = json!({ "index": 0, "id": format!("call_{count}"), "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
    let chunks = [
        json!({ "choices": [{ "index": 0, "delta": delta }] }),
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }], "usage": usage }),
    ];
    let body: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
    ResponseTemplate::new(200).set_body_raw(body + "data: [DONE]\n\n", "text/event-stream")
}
