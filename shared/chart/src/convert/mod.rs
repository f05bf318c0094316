//! From computed values to the options of invocations and workspaces. Null means the default.

pub(crate) mod arguments;
mod workspace;

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use sprag_protocol::Object;

pub(crate) use self::workspace::{branch, pod, repos, services};
use crate::{
    Halt,
    expression::{Scope, Template},
    fields::kind_of,
};

const LONGEST_WAIT: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

pub(crate) fn text(value: Value) -> Result<Option<String>, String> {
    Ok(match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    })
}

/// The first of `options` that is not null.
pub(crate) fn first_text(options: [&Template; 2], scope: &Scope) -> Result<Option<String>, Halt> {
    options.into_iter().find_map(|option| option.read(scope, text).transpose()).transpose()
}

pub(crate) fn object(value: Value) -> Result<Object, String> {
    match value {
        Value::Null => Ok(Object::new()),
        Value::Object(object) => Ok(object),
        other => Err(format!("expected a map, not {}", kind_of(&other))),
    }
}

pub(crate) fn argv(value: Value) -> Result<Vec<String>, String> {
    match value {
        Value::Array(items) if !items.is_empty() => (1..)
            .zip(items)
            .map(|(number, item)| {
                text(item)?.ok_or(format!("item {number} of the command is null"))
            })
            .collect(),
        _ => Err(
            "a command is a list, such as [cargo, test]; for a line of shell, write {shell: ...}"
                .into(),
        ),
    }
}

pub(crate) fn env(value: Value) -> Result<IndexMap<String, String>, String> {
    let mut env = IndexMap::new();
    for (name, value) in object(value)? {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("`{name}` cannot name an environment variable"));
        }
        env.extend(text(value)?.map(|value| (name, value)));
    }
    Ok(env)
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST_WAIT => Ok(duration),
        Ok(_) => Err(format!("`{text}` is longer than ten years")),
        Err(_) => Err(format!("`{text}` is no duration; write one like 500ms, 30s, 2h or 3d")),
    }
}

pub(crate) fn milliseconds(value: Value) -> Result<Option<u64>, String> {
    text(value)?.map(|text| Ok(duration(&text)?.as_millis() as u64)).transpose()
}

/// Only a whole hash, since a name could come to mean a commit that nobody saw.
pub(crate) fn commit(value: Value) -> Result<String, String> {
    match value {
        Value::String(hash) if sprag_protocol::sandbox::is_commit(&hash) => Ok(hash),
        other => Err(format!(
            "`commit` must be a commit's full hash, such as `event.commit` from a gate, not {other}"
        )),
    }
}

pub(crate) fn plain(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['.', '-'])
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

pub(crate) fn setup(value: Value) -> Result<Option<Vec<String>>, String> {
    match value {
        Value::Null => Ok(None),
        other => argv(other).map(Some),
    }
}
