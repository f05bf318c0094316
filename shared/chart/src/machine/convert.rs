//! From computed values to the options of invocations and workspaces. Null means the default.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use sprag_protocol::{
    Object,
    workspace::{PodSettings, Repo, Service},
};

use crate::{
    Halt,
    expression::{Scope, Template},
    fields::kind_of,
    unknown,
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

/// The rules of git-check-ref-format(1).
pub(crate) fn branch(value: Value) -> Result<Option<String>, String> {
    let Some(name) = text(value)? else { return Ok(None) };
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    let bad = name.split('/').any(bad_part)
        || name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        || ["..", "@{"].iter().any(|part| name.contains(part))
        || ["@", "HEAD"].contains(&name.as_str())
        || name.starts_with('-')
        || name.ends_with('.')
        || name.len() > 250;
    if bad { Err(format!("{name:?} cannot name a git branch")) } else { Ok(Some(name)) }
}

/// Repositories by name; or one, or a list, named after the ends of their URLs.
pub(crate) fn repos(value: Value) -> Result<IndexMap<String, Repo>, String> {
    let written: Vec<(Option<String>, Value)> = match value {
        Value::Null => Vec::new(),
        Value::Object(named) => named.into_iter().map(|(name, repo)| (Some(name), repo)).collect(),
        Value::Array(items) => items.into_iter().map(|repo| (None, repo)).collect(),
        one => vec![(None, one)],
    };
    let mut repos = IndexMap::new();
    for (name, value) in written {
        let repo = repo(value)?;
        let name = match name {
            Some(name) if plain(&name) => name,
            Some(name) => {
                return Err(format!(
                    "`{name}` cannot name a checkout; use letters, digits and `-_.`"
                ));
            }
            None => {
                let end =
                    repo.url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
                Some(end.trim_end_matches(".git"))
                    .filter(|end| plain(end))
                    .unwrap_or("repo")
                    .to_owned()
            }
        };
        if repos.insert(name.clone(), repo).is_some() {
            return Err(format!(
                "two repositories would be called `{name}`; name them, as in {{app: URL, docs: URL}}"
            ));
        }
    }
    Ok(repos)
}

pub(crate) fn plain(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['.', '-'])
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

fn repo(value: Value) -> Result<Repo, String> {
    let (url, reference) = match value {
        Value::Object(mut fields) => {
            let parts = (
                fields.remove("url").unwrap_or_default(),
                fields.remove("ref").unwrap_or_default(),
            );
            if let Some(other) = fields.keys().next() {
                return Err(unknown("field", other, ["url", "ref"]));
            }
            parts
        }
        url => (url, Value::Null),
    };
    let Some(url) = url.as_str().filter(|url| !url.is_empty()) else {
        return Err(format!("a repository is a URL, a path or {{url, ref}}, not {url}"));
    };
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    if let Some((user, _)) = authority.and_then(|authority| authority.rsplit_once('@'))
        && (user.contains(':') || url.starts_with("http"))
    {
        return Err("a repository's URL cannot hold a credential, since a run's history is kept; \
                    use a git credential helper"
            .into());
    }
    Ok(Repo { url: url.to_owned(), reference: text(reference)? })
}

pub(crate) fn setup(value: Value) -> Result<Option<Vec<String>>, String> {
    match value {
        Value::Null => Ok(None),
        other => argv(other).map(Some),
    }
}

pub(crate) fn services(value: Value) -> Result<IndexMap<String, Service>, String> {
    let service = |(name, value): (String, Value)| {
        let service: Service =
            serde_json::from_value(value).map_err(|why| format!("service `{name}`: {why}"))?;
        if !plain(&name) || !name.is_ascii() {
            return Err(format!("`{name}` cannot name a service; use letters, digits and `-_.`"));
        } else if !["https://", "http://"].iter().any(|scheme| service.url.starts_with(scheme)) {
            return Err(format!(
                "the `url` of service `{name}` must start with https:// or http://"
            ));
        }
        Ok((name, service))
    };
    object(value)?.into_iter().map(service).collect()
}

pub(crate) fn pod(value: Value) -> Result<PodSettings, String> {
    let mut settings = object(value)?;
    for (key, value) in &mut settings {
        if value.is_number() {
            *value = value.to_string().into();
        }
        let alone = Value::from_iter([(key.clone(), value.clone())]);
        serde_json::from_value::<PodSettings>(alone).map_err(|why| format!("`{key}`: {why}"))?;
    }
    serde_json::from_value(settings.into()).map_err(|why| why.to_string())
}
