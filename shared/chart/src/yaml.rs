//! YAML (and so JSON) as a tree in which every key and value knows its position.

use std::{fmt, sync::Arc};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;
use serde_saphyr::{
    Error, Location, MessageFormatter, Spanned, UserMessageFormatter, budget::BudgetBreach,
};
use sprag_protocol::api::Mistake;

use crate::{
    source::{Position, Source},
    values::DEEPEST,
};

const MOST_TEXT: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub at: Position,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Null,
    Text(String),
    /// A number or a boolean, and how it was spelt: as an argument, `1.10` must stay `1.10`.
    Scalar(Value, String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

pub(crate) fn parse(name: &str, text: &str) -> Result<Node, Mistake> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
    let source = Arc::new(Source { name: name.to_owned(), text });
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: 100_000,
            max_total_scalar_bytes: MOST_TEXT,
        },
    };
    match serde_saphyr::from_str_with_options(&source.text, options) {
        Ok(raw) => Ok(locate(raw, &source)),
        Err(error) => {
            let at = position(error.location().unwrap_or(Location::UNKNOWN), &source);
            let cause = cause(&error);
            Err(at.mistake(format!("bad YAML: {cause}{}", pasted(&source.text, at.line))))
        }
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } if matches!(**error, Error::Budget { .. }) => cause(error),
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("with its aliases expanded it has more than {} MiB of text", MOST_TEXT >> 20)
        }
        other => match UserMessageFormatter.format_message(other) {
            // The scanner has a limit of its own for brackets, which it can reach first.
            said if said == "recursion limit exceeded" => {
                format!("it is nested more than {DEEPEST} levels deep")
            }
            said => said.into(),
        },
    }
}

/// What pasting leaves behind at or before `line`, which the parser's own words do not point to.
fn pasted(text: &str, line: u32) -> String {
    let before = || (1..=line).zip(text.lines());
    if let Some((line, _)) = before().find(|(_, text)| text.starts_with("```")) {
        return format!("; remove the Markdown fence on line {line}");
    }
    let spaced = before().filter(|(_, text)| text.contains('\u{a0}')).last();
    let hint = |(line, _)| format!("; line {line} has a no-break space, which YAML reads as text");
    spaced.map(hint).unwrap_or_default()
}

/// Reads one value as a workflow file would write it.
pub fn parse_value(text: &str) -> Option<Value> {
    parse("", text).ok().map(|node| node.to_json())
}

impl Node {
    /// The value under `key`. A null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value).filter(|node| !matches!(node.shape, Shape::Null))
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.shape {
            Shape::Map(entries) => entries.iter().find(|entry| entry.key == key),
            _ => None,
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.shape, Shape::Map(_))
    }

    /// A map as it is, or anything else as the short form of a map with just `key`.
    pub fn or_under(&self, key: &str) -> Node {
        if self.is_map() {
            return self.clone();
        }
        let entry = Entry { key: key.to_owned(), at: self.at.clone(), value: self.clone() };
        Node { at: self.at.clone(), shape: Shape::Map(vec![entry]) }
    }

    /// A list's items, or anything else as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Null => Value::Null,
            Shape::Text(text) => text.as_str().into(),
            Shape::Scalar(value, _) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries) => entries.iter().map(|e| (&e.key, e.value.to_json())).collect(),
        }
    }

    /// The same tree with numbers and booleans as the text that was written.
    pub fn as_written(&self) -> Node {
        self.with_text_for(|_, _| true)
    }

    /// The same, with text for each number that would not be printed as it is written, such as `1.10`.
    pub fn losslessly(&self) -> Node {
        self.with_text_for(|value, written| {
            value.as_number().is_some_and(|number| number.to_string() != written)
        })
    }

    fn with_text_for(&self, wanted: fn(&Value, &str) -> bool) -> Node {
        let entry =
            |entry: &Entry| Entry { value: entry.value.with_text_for(wanted), ..entry.clone() };
        let shape = match &self.shape {
            Shape::Scalar(value, written) if wanted(value, written) => Shape::Text(written.clone()),
            Shape::List(items) => {
                Shape::List(items.iter().map(|item| item.with_text_for(wanted)).collect())
            }
            Shape::Map(entries) => Shape::Map(entries.iter().map(entry).collect()),
            other => other.clone(),
        };
        Node { at: self.at.clone(), shape }
    }
}

fn position(location: Location, source: &Arc<Source>) -> Position {
    let (line, column) = (location.line().max(1) as u32, location.column().max(1) as u32);
    Position { source: source.clone(), line, column }
}

fn locate(raw: Spanned<Raw>, source: &Arc<Source>) -> Node {
    let entry = |(key, value): (Spanned<String>, _)| Entry {
        at: position(key.defined, source),
        key: key.value,
        value: locate(value, source),
    };
    let shape = match raw.value {
        Raw::Scalar(Value::Null) => Shape::Null,
        Raw::Scalar(Value::String(text)) => Shape::Text(text),
        Raw::Scalar(value) => {
            let span = raw.defined.span();
            let range = span.byte_offset().zip(span.byte_len());
            let written =
                range.and_then(|(at, len)| source.text.get(at as usize..(at + len) as usize));
            let written = written.map_or_else(|| value.to_string(), str::to_owned);
            Shape::Scalar(value, written)
        }
        Raw::List(items) => {
            Shape::List(items.into_iter().map(|item| locate(item, source)).collect())
        }
        Raw::Map(entries) => Shape::Map(entries.into_iter().map(entry).collect()),
    };
    Node { at: position(raw.defined, source), shape }
}

/// Read by hand, because `#[serde(untagged)]` loses positions.
enum Raw {
    Scalar(Value),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a boolean, a list or a map")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| seq.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
