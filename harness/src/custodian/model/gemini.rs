//! Gemini CLI swaps a model for its successor, and sends side requests to smaller ones, whatever
//! it is told. So its requests are fitted to the workflow's model here.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::{Map, Value, json};

/// Returns the path with `model` in it, and has the request think at the level of `thinking`.
pub(super) fn fit(
    path: &str,
    request: &mut Map<String, Value>,
    model: &str,
    thinking: Option<&str>,
) -> Option<String> {
    let (asked, method) = path.strip_prefix("v1beta/models/")?.rsplit_once(':')?;
    if let Some(Value::Object(config)) = request.get_mut("generationConfig")
        && (asked != model || thinking.is_some())
    {
        // What was chosen for another model may not be valid for this one.
        config.remove("thinkingConfig");
        config.extend(thinking.map(|level| ("thinkingConfig".to_owned(), think(model, level))));
    }
    Some(format!("v1beta/models/{model}:{method}"))
}

/// A streamed reply that calls no tool, and so ends the prompt.
pub(super) fn last_word() -> Response {
    let content =
        json!({ "role": "model", "parts": [{ "text": "[sprag] Paused for a message." }] });
    let reply = json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] });
    ([(header::CONTENT_TYPE, "text/event-stream")], format!("data: {reply}\n\n")).into_response()
}

/// Gemini 2 takes a budget of tokens, where later models take a level.
fn think(model: &str, level: &str) -> Value {
    let budgets = [("none", 0), ("minimal", 512), ("low", 2048), ("medium", 8192), ("high", 24576)];
    match budgets.iter().find(|(name, _)| *name == level && model.starts_with("gemini-2")) {
        Some((_, budget)) => json!({ "includeThoughts": *budget > 0, "thinkingBudget": budget }),
        None => json!({ "includeThoughts": true, "thinkingLevel": level.to_uppercase() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_gets_the_workflows_model_and_thinking_that_suits_it() {
        let cases = [
            ("gemini-4-neon", None, json!({ "own": 1 })),
            ("gemini-2.5-pro", None, Value::Null),
            (
                "gemini-2.5-pro",
                Some("low"),
                json!({ "includeThoughts": true, "thinkingBudget": 2048 }),
            ),
            (
                "gemini-4-neon",
                Some("low"),
                json!({ "includeThoughts": true, "thinkingLevel": "LOW" }),
            ),
        ];
        for (model, thinking, expected) in cases {
            let mut request = json!({ "generationConfig": { "thinkingConfig": { "own": 1 } } });
            let asked = "v1beta/models/gemini-4-neon:generateContent";
            let path = fit(asked, request.as_object_mut().unwrap(), model, thinking);
            assert_eq!(path, Some(format!("v1beta/models/{model}:generateContent")));
            assert_eq!(request["generationConfig"]["thinkingConfig"], expected);
        }
    }
}
