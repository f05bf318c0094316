//! The arguments of invocations.

use serde_json::Value;
use sprag_protocol::{
    Object,
    github::{Action, Request, Subject},
    invocation::{Commit, Timeouts, Worktree},
};

use crate::{
    convert::{self, milliseconds, object, plain, text},
    fields::kind_of,
    unknown,
};

/// What `github` can do, with the keys of each. A value that is no map stands for the first.
pub(crate) const ACTIONS: [(&str, &[&str]); 6] = [
    ("comment", &["body"]),
    ("label", &["add", "remove"]),
    ("pull_request", &["title", "body", "head", "base", "draft", "closes"]),
    ("checks", &["commit"]),
    ("merge", &["commit", "method"]),
    ("search", &["query"]),
];

struct Options(Object);

impl Options {
    fn of(value: Value) -> Result<Self, String> {
        object(value).map(Self)
    }

    fn take(&mut self, key: &str) -> Value {
        self.0.remove(key).unwrap_or_default()
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        text(self.take(key))
    }

    fn required(&mut self, key: &str) -> Result<String, String> {
        let given = self.text(key)?.filter(|text| !text.trim().is_empty());
        given.ok_or_else(|| format!("`{key}` cannot be empty"))
    }

    fn texts(&mut self, key: &str) -> Result<Vec<String>, String> {
        match self.take(key) {
            Value::Array(items) => {
                items.into_iter().filter_map(|item| text(item).transpose()).collect()
            }
            one => Ok(Vec::from_iter(text(one)?)),
        }
    }

    fn number(&mut self, key: &str) -> Result<Option<u64>, String> {
        Ok(count(self.take(key))
            .map_err(|why| format!("`{key}`: {why}"))?
            .map(|count| count as u64))
    }
}

pub(crate) fn flag(value: Value) -> Result<Option<bool>, String> {
    match value {
        Value::Null => Ok(None),
        Value::Bool(flag) => Ok(Some(flag)),
        other => Err(format!("expected true or false, not {}", kind_of(&other))),
    }
}

pub(crate) fn count(value: Value) -> Result<Option<usize>, String> {
    let parse = |text: String| {
        let count = text.parse().ok().filter(|count| *count > 0);
        count.ok_or_else(|| format!("expected a whole number from 1 up, not `{text}`"))
    };
    text(value)?.map(parse).transpose()
}

pub(crate) fn list(value: Value) -> Result<Vec<Value>, String> {
    match value {
        Value::Array(items) => Ok(items),
        other => Err(format!("`for_each` needs a list, not {}", kind_of(&other))),
    }
}

/// A name that can stand in a path or a URL as it is.
pub(crate) fn name(value: Value, what: &str) -> Result<String, String> {
    let name = text(value)?.unwrap_or_default();
    if plain(&name) && name.is_ascii() && name.len() <= 64 {
        Ok(name)
    } else {
        Err(format!("{name:?} cannot name {what}; use up to 64 letters, digits and `-_.`"))
    }
}

pub(crate) fn commit(value: Value) -> Result<Commit, String> {
    let mut options = Options::of(value)?;
    Ok(Commit { message: options.required("message")?, cwd: options.text("cwd")? })
}

pub(crate) fn worktree(value: Value) -> Result<Worktree, String> {
    let mut options = Options::of(value)?;
    let name = name(options.take("name"), "a worktree")?;
    match options.text("ref")? {
        Some(bad) if bad.is_empty() || bad.starts_with('-') => {
            Err(format!("{bad:?} names no commit"))
        }
        reference => Ok(Worktree { name, reference }),
    }
}

pub(crate) fn timeouts(value: Value) -> Result<Timeouts, String> {
    let mut options = Options::of(value)?;
    Ok(Timeouts {
        pickup_ms: milliseconds(options.take("pickup"))?,
        silence_ms: milliseconds(options.take("silence"))?,
        completion_ms: milliseconds(options.take("completion"))?,
    })
}

pub(crate) fn subject(value: Value) -> Result<Option<Subject>, String> {
    if value.is_null() || value == false {
        return Ok(None);
    }
    let mut options = Options::of(value)?;
    match (repo(options.take("repo"))?, options.number("number")?) {
        (Some(repo), Some(number)) => Ok(Some(Subject { repo, number })),
        _ => Err("a subject has a `repo` and a `number`".into()),
    }
}

fn repo(value: Value) -> Result<Option<String>, String> {
    let Some(repo) = text(value)? else { return Ok(None) };
    let fits = |part: &str| {
        !["", ".", ".."].contains(&part)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match repo.split_once('/') {
        Some((owner, name)) if fits(owner) && fits(name) => Ok(Some(repo)),
        _ => Err(format!("a repository on GitHub is written `owner/name`, not {repo:?}")),
    }
}

pub(crate) fn github(value: Value) -> Result<Request, String> {
    let mut request = Options::of(value)?;
    let written =
        ACTIONS.iter().find_map(|(name, keys)| Some((*name, *keys, request.0.remove(*name)?)));
    let (name, keys, written) = written.ok_or("`github` has nothing to do")?;
    let mut options = match written {
        Value::Object(options) => Options(options),
        short => Options(Object::from_iter([(keys[0].to_owned(), short)])),
    };
    if let Some(other) = options.0.keys().find(|key| !keys.contains(&key.as_str())) {
        return Err(unknown("field", other, keys));
    }
    let action = match name {
        "comment" => Action::Comment(options.required("body")?),
        "label" => Action::Label { add: options.texts("add")?, remove: options.texts("remove")? },
        "pull_request" => Action::PullRequest {
            title: options.required("title")?,
            body: options.text("body")?,
            head: convert::branch(options.take("head"))?,
            base: convert::branch(options.take("base"))?,
            draft: flag(options.take("draft"))?.unwrap_or(false),
            closes: options.number("closes")?,
        },
        "checks" => Action::Checks { commit: convert::commit(options.take("commit"))? },
        "merge" => {
            const METHODS: [&str; 3] = ["merge", "squash", "rebase"];
            let method = options.text("method")?;
            if let Some(other) = method.as_deref().filter(|method| !METHODS.contains(method)) {
                return Err(unknown("method", other, METHODS));
            }
            Action::Merge { commit: convert::commit(options.take("commit"))?, method }
        }
        _ => Action::Search(options.required("query")?),
    };
    Ok(Request { repo: repo(request.take("repo"))?, number: request.number("number")?, action })
}
