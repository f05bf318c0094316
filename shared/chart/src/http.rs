//! Requests whose host, and whose secrets, no run data can choose.

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use sprag_protocol::invocation::{Header, Http};

use crate::{
    Halt, convert,
    expression::{Scope, Template},
    unknown,
};

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "PUT", "DELETE", "POST", "PATCH"];

/// Everything but RFC 3986's unreserved characters.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The parts of an `http` invocation.
#[derive(Debug)]
pub struct HttpOptions {
    pub(crate) method: Template,
    pub(crate) url: Address,
    pub(crate) query: Template,
    pub(crate) headers: IndexMap<String, HeaderValue>,
    pub(crate) json: Template,
    pub(crate) idempotent: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Address {
    /// Fixed text that reaches past the host and port.
    pub start: String,
    /// Each piece of run data, and the fixed text after it.
    pub rest: Vec<(Template, String)>,
}

#[derive(Debug)]
pub(crate) enum HeaderValue {
    /// Always text, so that data shaped like a secret's name is never taken for one.
    Computed(Template),
    Fixed(Header),
}

impl HttpOptions {
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.headers.values().filter_map(|value| match value {
            HeaderValue::Fixed(Header::Secret { secret, .. }) => Some(secret.as_str()),
            _ => None,
        })
    }

    /// The request, or why the run's data cannot be put into one.
    pub(crate) fn request(
        &self,
        scope: &Scope,
        timeout_ms: Option<u64>,
    ) -> Result<Result<Http, String>, Halt> {
        let mut url = match self.url.fill(scope)? {
            Ok(url) => url,
            Err(why) => return Ok(Err(why)),
        };
        for (name, value) in self.query.read(scope, convert::object)? {
            let values = if let Value::Array(items) = value { items } else { vec![value] };
            for value in values.into_iter().filter_map(|value| convert::text(value).ok()?) {
                url.push(if url.contains('?') { '&' } else { '?' });
                url += &format!("{}={}", encode(&name), encode(&value));
            }
        }
        let mut headers = IndexMap::new();
        for (name, value) in &self.headers {
            let value = match value {
                HeaderValue::Fixed(header) => Some(header.clone()),
                HeaderValue::Computed(text) => text.read(scope, convert::text)?.map(Header::Text),
            };
            if matches!(&value, Some(Header::Text(text)) if text.contains(char::is_control)) {
                return Ok(Err(format!(
                    "the header `{name}` cannot hold a line break or another control character"
                )));
            }
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        let json = Some(self.json.eval(scope)?).filter(|json| !json.is_null());
        let usual = if json.is_some() { "POST" } else { "GET" };
        let method = self.method.read(scope, method)?.unwrap_or_else(|| usual.to_owned());
        let idempotent = self.idempotent || !["POST", "PATCH"].contains(&method.as_str());
        Ok(Ok(Http { method, url, headers, json, idempotent, timeout_ms }))
    }
}

impl Address {
    /// Requires the scheme, host and port to be whole before any run data.
    pub fn check(&self) -> Result<(), String> {
        let authority =
            ["https://", "http://"].iter().find_map(|scheme| self.start.strip_prefix(scheme));
        let past_host =
            authority.is_some_and(|rest| rest.find(['/', '?']).is_some_and(|at| at > 0));
        if !self.rest.is_empty() && !past_host {
            return Err("a URL's scheme, host and port come from the file or params; run data can follow the first `/`".into());
        }
        let texts = || std::iter::once(&self.start).chain(self.rest.iter().map(|(_, text)| text));
        match url::Url::parse(&self.start) {
            _ if authority.is_none() => Err("a URL starts with https:// or http://".into()),
            Err(why) => Err(format!("`{}` is no URL: {why}", self.start)),
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("a URL cannot hold a credential; send a header such as {secret: NAME}".into())
            }
            _ if texts()
                .any(|text| text.contains(|c: char| c.is_whitespace() || "#\\".contains(c))) =>
            {
                Err("a URL cannot hold a space, `#` or `\\`; percent-encode it".into())
            }
            Ok(_) => Ok(()),
        }
    }

    fn fill(&self, scope: &Scope) -> Result<Result<String, String>, Halt> {
        let (mut url, mut places) = (self.start.clone(), Vec::new());
        for (data, after) in &self.rest {
            places.push(url.len());
            url += &encode(&data.read(scope, convert::text)?.unwrap_or_default());
            url += after;
        }
        // No encoding protects these: URL parsers read `%2E%2E` as `..` too.
        let path = url.split('?').next().unwrap_or_default();
        for place in places.into_iter().filter(|place| *place <= path.len()) {
            let start = path[..place].rfind('/').map_or(0, |slash| slash + 1);
            let segment = path[start..].split('/').next().unwrap_or_default();
            if ["", ".", ".."].contains(&&*percent_decode_str(segment).decode_utf8_lossy()) {
                return Ok(Err(format!("{segment:?} cannot be a segment of a URL's path")));
            }
        }
        Ok(Ok(url))
    }
}

pub(crate) fn method(value: Value) -> Result<Option<String>, String> {
    match convert::text(value)?.map(|method| method.to_uppercase()) {
        Some(other) if !METHODS.contains(&other.as_str()) => {
            Err(unknown("method", &other, METHODS))
        }
        method => Ok(method),
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}
