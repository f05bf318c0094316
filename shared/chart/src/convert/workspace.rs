//! The options of a workspace.

use indexmap::IndexMap;
use serde_json::Value;
use sprag_protocol::workspace::{PodSettings, Repo, Service};

use super::{object, plain, text};
use crate::unknown;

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
        Value::Object(_) if value["url"].is_string() => vec![(None, value)],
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
