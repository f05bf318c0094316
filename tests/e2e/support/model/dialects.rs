//! One line of a script, in each API's own form.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::{KEY, Line};

/// A reply as one document, and as a stream's events.
type Forms = (Value, Vec<Value>);

pub fn respond(request: &Request, line: Line, count: u32) -> ResponseTemplate {
    let (path, body) = (request.url.path(), request.body_json::<Value>().unwrap());
    let (name, input) = match line {
        Line::Fail(status) => {
            let message = format!("scripted failure for {KEY}");
            let error =
                json!({ "type": "invalid_request_error", "code": status, "message": message });
            return ResponseTemplate::new(status)
                .insert_header("retry-after-ms", "10")
                .set_body_json(json!({ "type": "error", "error": error }));
        }
        Line::Stall => return ResponseTemplate::new(504).set_delay(Duration::from_secs(3600)),
        Line::Say(text) => (None, json!(text)),
        Line::Call(name, arguments) => (Some(name), arguments),
    };
    let ((whole, events), end) = match path {
        "/v1/chat/completions" => (chat(name, input, count), "data: [DONE]\n\n"),
        "/v1/responses" => (response(name, input, count), ""),
        "/v1/messages" => (message(name, input, count, &body["model"]), ""),
        _ if path.starts_with("/v1beta/models/") => (content(name, input), ""),
        _ => return ResponseTemplate::new(404),
    };
    if body["stream"] != true && !path.ends_with(":streamGenerateContent") {
        return ResponseTemplate::new(200).set_body_json(whole);
    }
    let event = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let stream = events.iter().map(event).collect::<String>() + end;
    ResponseTemplate::new(200).set_body_raw(stream, "text/event-stream")
}

fn chat(tool: Option<&str>, input: Value, count: u32) -> Forms {
    let (said, reason) = match tool {
        None => (json!({ "role": "assistant", "content": input }), "stop"),
        Some(name) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": format!("call_{count}"), "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
    let last = |key: &str, said: &Value| json!({ "choices": [{ "index": 0, key: said, "finish_reason": reason }], "usage": usage });
    let first = json!({ "choices": [{ "index": 0, "delta": said }] });
    (last("message", &said), vec![first, last("delta", &json!({}))])
}

fn response(tool: Option<&str>, input: Value, count: u32) -> Forms {
    let id = format!("item_{count}");
    let item = match tool {
        None => {
            let text = json!({ "type": "output_text", "text": input, "annotations": [] });
            json!({ "type": "message", "id": id, "role": "assistant", "content": [text] })
        }
        Some(name) => {
            let (space, name) = name.split_once('.').map_or((None, name), |(a, b)| (Some(a), b));
            json!({
                "type": "function_call", "id": id, "call_id": format!("call_{count}"),
                "namespace": space, "name": name, "arguments": input.to_string(),
            })
        }
    };
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "total_tokens": 110 });
    let whole = json!({ "id": format!("resp_{count}"), "status": "completed", "output": [item], "usage": usage });
    let mut events = vec![json!({ "type": "response.created", "response": { "id": whole["id"] } })];
    if tool.is_none() {
        let empty = json!({ "type": "message", "id": id, "role": "assistant", "content": [] });
        events.extend([
            json!({ "type": "response.output_item.added", "output_index": 0, "item": empty }),
            json!({ "type": "response.output_text.delta", "item_id": id, "delta": input }),
        ]);
    }
    events.extend([
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ]);
    (whole, events)
}

fn message(tool: Option<&str>, input: Value, count: u32, model: &Value) -> Forms {
    let call = |input: &Value| json!({ "type": "tool_use", "id": format!("toolu_{count}"), "name": tool, "input": input });
    let (block, empty, delta, reason) = match tool {
        None => (
            json!({ "type": "text", "text": input }),
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": input }),
            "end_turn",
        ),
        Some(_) => (
            call(&input),
            call(&json!({})),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let message = |content: Value, reason: Option<&str>, output: u32| {
        json!({
            "type": "message", "id": format!("msg_{count}"), "role": "assistant", "model": model,
            "content": content, "stop_reason": reason,
            "usage": { "input_tokens": 100, "output_tokens": output },
        })
    };
    let events = vec![
        json!({ "type": "message_start", "message": message(json!([]), None, 1) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": empty }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ];
    (message(json!([block]), Some(reason), 10), events)
}

fn content(tool: Option<&str>, input: Value) -> Forms {
    let part = match tool {
        None => json!({ "text": input }),
        Some(name) => json!({ "functionCall": { "name": name, "args": input } }),
    };
    let whole = json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": { "promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110 },
    });
    (whole.clone(), vec![whole])
}
