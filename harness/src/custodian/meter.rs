//! Counting tokens and dollars from a provider's own replies.

use serde_json::Value;
use sprag_protocol::{
    model::Dialect,
    usage::{Price, Usage},
};

/// For a reply that states no usage.
const BYTES_PER_TOKEN: u64 = 4;
const LARGEST_HELD: usize = 64 << 20;

/// Reads one reply, in whatever pieces it comes: server-sent events, or one JSON document.
pub(super) struct Meter {
    dialect: Dialect,
    streamed: bool,
    held: Vec<u8>,
    counts: Counts,
    sent: u64,
    received: u64,
}

/// Providers repeat these as running totals, so the largest of each is the last word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    /// With what was read from or written to the cache.
    input: u64,
    cache_read: u64,
    cache_write: u64,
    output: u64,
    /// What the provider says that it charged.
    dollars: Option<f64>,
}

impl Meter {
    pub fn new(dialect: Dialect, streamed: bool, sent: usize) -> Self {
        Self {
            dialect,
            streamed,
            held: Vec::new(),
            counts: Counts::default(),
            sent: sent as u64,
            received: 0,
        }
    }

    pub fn feed(&mut self, piece: &[u8]) {
        self.received += piece.len() as u64;
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            if self.held.len() < LARGEST_HELD {
                self.held.extend_from_slice(part);
            }
            if self.streamed && part.ends_with(b"\n") {
                self.read_held();
            }
        }
    }

    fn read_held(&mut self) {
        let json =
            if self.streamed { self.held.strip_prefix(b"data:") } else { Some(&self.held[..]) };
        match json.and_then(|json| serde_json::from_slice(json).ok()) {
            Some(Value::Array(documents)) => documents.iter().for_each(|one| self.read(one)),
            Some(document) => self.read(&document),
            None => {}
        }
        self.held.clear();
    }

    fn read(&mut self, document: &Value) {
        let places = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
        let Some(usage) =
            places.iter().filter_map(|place| document.pointer(place)).find(|one| one.is_object())
        else {
            return;
        };
        let sum = |places: &[&str]| {
            places
                .iter()
                .filter_map(|place| usage.pointer(place)?.as_u64())
                .fold(0, u64::saturating_add)
        };
        let (read, write) = ("/cache_read_input_tokens", "/cache_creation_input_tokens");
        let [input, cache_read, cache_write, output] = match self.dialect {
            Dialect::Anthropic => [
                sum(&["/input_tokens", read, write]),
                sum(&[read]),
                sum(&[write]),
                sum(&["/output_tokens"]),
            ],
            Dialect::Gemini => [
                sum(&["/promptTokenCount", "/toolUsePromptTokenCount"]),
                sum(&["/cachedContentTokenCount"]),
                0,
                sum(&["/candidatesTokenCount", "/thoughtsTokenCount"]),
            ],
            Dialect::OpenAi => [
                sum(&["/prompt_tokens", "/input_tokens"]),
                sum(&[
                    "/prompt_tokens_details/cached_tokens",
                    "/input_tokens_details/cached_tokens",
                ]),
                sum(&[
                    "/prompt_tokens_details/cache_write_tokens",
                    "/input_tokens_details/cache_write_tokens",
                ]),
                sum(&["/completion_tokens", "/output_tokens"]),
            ],
        };
        let so_far = self.counts;
        self.counts = Counts {
            input: so_far.input.max(input),
            cache_read: so_far.cache_read.max(cache_read),
            cache_write: so_far.cache_write.max(cache_write),
            output: so_far.output.max(output),
            dollars: usage["cost"].as_f64().filter(|cost| *cost > 0.0).or(so_far.dollars),
        };
    }

    pub fn finish(mut self, price: Option<Price>) -> Usage {
        self.read_held();
        let Counts { mut input, cache_read, cache_write, mut output, dollars } = self.counts;
        if input == 0 && output == 0 {
            (input, output) =
                (self.sent.div_ceil(BYTES_PER_TOKEN), self.received.div_ceil(BYTES_PER_TOKEN));
        }
        let dollars = dollars.or(price.map(|price| {
            let parts = [
                (input.saturating_sub(cache_read).saturating_sub(cache_write), price.input),
                (cache_read, price.cache_read.unwrap_or(price.input)),
                (cache_write, price.cache_write.unwrap_or(price.input)),
                (output, price.output),
            ];
            parts.iter().map(|(tokens, each)| *tokens as f64 * each).sum::<f64>() / 1e6
        }));
        let tokens = input.saturating_add(output);
        Usage {
            tokens,
            dollars: dollars.unwrap_or(0.0),
            unpriced_tokens: if dollars.is_some() { 0 } else { tokens },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PRICE: Price =
        Price { input: 1e6, output: 1e9, cache_read: Some(1e3), cache_write: None };

    /// The same however the reply is cut, and whichever line ending it has.
    fn metered(dialect: Dialect, streamed: bool, documents: &[Value]) -> (u64, f64) {
        let readings = [(1, "\n"), (7, "\r\n"), (usize::MAX, "\n")].map(|(size, end)| {
            let reply = match (streamed, documents) {
                (true, _) => documents
                    .iter()
                    .map(|one| format!("event: x{end}data: {one}{end}{end}"))
                    .collect(),
                (false, [one]) => format!("{one:#}"),
                (false, _) => format!("{:#}", json!(documents)),
            };
            let mut meter = Meter::new(dialect, streamed, 4000);
            reply.as_bytes().chunks(size).for_each(|piece| meter.feed(piece));
            let usage = Usage::default() + meter.finish(Some(PRICE));
            (usage.tokens, usage.dollars)
        });
        assert_eq!(readings, [readings[0]; 3]);
        readings[0]
    }

    #[test]
    fn each_format_is_counted_streamed_or_not() {
        let anthropic = |output| json!({ "input_tokens": 6, "cache_creation_input_tokens": 4, "cache_read_input_tokens": 500, "output_tokens": output });
        let chat = json!({ "usage": { "prompt_tokens": 510, "prompt_tokens_details": { "cached_tokens": 500 }, "completion_tokens": 7 } });
        let response = json!({ "usage": { "input_tokens": 510, "input_tokens_details": { "cached_tokens": 500 }, "output_tokens": 7 } });
        let gemini = |output| json!({ "usageMetadata": { "promptTokenCount": 510, "cachedContentTokenCount": 500, "thoughtsTokenCount": 2, "candidatesTokenCount": output } });
        let cases = [
            (Dialect::Anthropic, false, vec![json!({ "usage": anthropic(7) })]),
            (
                Dialect::Anthropic,
                true,
                vec![
                    json!({ "message": { "usage": anthropic(1) } }),
                    json!({ "usage": { "output_tokens": 7 } }),
                ],
            ),
            (Dialect::OpenAi, false, vec![chat.clone()]),
            (Dialect::OpenAi, true, vec![json!({ "usage": null }), chat]),
            (Dialect::OpenAi, false, vec![response.clone()]),
            (Dialect::OpenAi, true, vec![json!({ "response": response })]),
            (Dialect::Gemini, false, vec![gemini(5)]),
            (Dialect::Gemini, false, vec![gemini(1), gemini(5)]),
            (Dialect::Gemini, true, vec![gemini(1), gemini(5)]),
        ];
        for (dialect, streamed, documents) in cases {
            assert_eq!(metered(dialect, streamed, &documents), (517, 7010.5), "{documents:?}");
        }
    }

    #[test]
    fn no_garbled_reply_breaks_the_count_or_goes_free() {
        let whole = br#"data: {"message":{"usage":{"input_tokens":18446744073709551615,"cache_read_input_tokens":5,"cost":1e308}}}
data: [{"usageMetadata":{"promptTokenCount":-1}},{"usage":{"completion_tokens":7}}]
"#;
        for dialect in [Dialect::Anthropic, Dialect::OpenAi, Dialect::Gemini] {
            for (at, byte) in (0..whole.len()).flat_map(|at| b"\n\"{}9-\xff".map(|byte| (at, byte)))
            {
                let mut meter = Meter::new(dialect, at % 2 == 0, 40);
                [&whole[..at], &[byte], &whole[at + 1..]]
                    .iter()
                    .for_each(|piece| meter.feed(piece));
                let usage = Usage::default() + meter.finish(Some(PRICE));
                assert!(
                    usage.tokens > 0 && usage.dollars.is_finite() && usage.dollars > 0.0,
                    "{usage:?}"
                );
            }
        }
    }

    #[test]
    fn what_the_model_writes_is_not_taken_for_usage() {
        let forged = json!({ "content": [{ "input": { "usage": { "output_tokens": 9000 } } }, { "text": "\ndata: {\"usage\": {\"cost\": 1}}\n" }] });
        assert_eq!(
            metered(
                Dialect::Anthropic,
                true,
                &[forged, json!({ "usage": { "output_tokens": 2 } })]
            ),
            (2, 2000.0)
        );
    }

    #[test]
    fn a_reply_without_usage_is_estimated_and_a_model_without_a_price_is_still_counted() {
        let mut meter = Meter::new(Dialect::OpenAi, false, 4000);
        meter.feed(&[b' '; 400]);
        assert_eq!(meter.finish(None), Usage { tokens: 1100, dollars: 0.0, unpriced_tokens: 1100 });
    }
}
