use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use crate::world::Hub;

/// A request that matched a route.
pub struct Call {
    pub path: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    pub body: Value,
    url: String,
    page_size: usize,
}

pub struct Reply {
    pub status: u16,
    pub body: Value,
    headers: Vec<(&'static str, String)>,
}

impl Call {
    pub fn matching(route: &str, line: &str, request: &Request, hub: &Hub) -> Option<Self> {
        if route.split('/').count() != line.split('/').count() {
            return None;
        }
        let mut path = BTreeMap::new();
        for (pattern, part) in route.split('/').zip(line.split('/')) {
            if pattern.starts_with('{') {
                let value = percent_decode_str(part).decode_utf8_lossy();
                path.insert(pattern.trim_matches(['{', '}']).into(), value.into());
            } else if pattern != part {
                return None;
            }
        }
        Some(Self {
            path,
            query: request.url.query_pairs().into_owned().collect(),
            body: request.body_json().unwrap_or_default(),
            url: format!("{}{}", hub.url, request.url.path()),
            page_size: hub.faults.page_size.unwrap_or(100),
        })
    }

    pub fn repo(&self) -> Option<String> {
        Some(format!("{}/{}", self.path.get("owner")?, self.path.get("repo")?))
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.path.get(name)?.parse().ok()
    }

    pub fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }

    /// GitHub's refusal, if the title or the body is too long.
    pub fn too_long(&self) -> Option<Reply> {
        let mut limits = [("title", 256), ("body", 65_536)].into_iter();
        let (field, most) =
            limits.find(|(field, most)| self.text(field).chars().count() > *most)?;
        Some(Reply::invalid(&format!("{field} is too long (maximum is {most} characters)")))
    }

    pub fn page(&self, items: Vec<Value>) -> Reply {
        self.page_by("page", items)
    }

    /// One page of the items, chosen by this parameter, with a link to any next one.
    pub fn page_by(&self, parameter: &str, items: Vec<Value>) -> Reply {
        let number = |name| self.query.get(name).and_then(|text| text.parse::<usize>().ok());
        let size = number("per_page").unwrap_or(30).min(self.page_size);
        let page = number(parameter).unwrap_or(1).max(1);
        let more = items.len() > page * size;
        let reply = Reply::ok(items.into_iter().skip((page - 1) * size).take(size).collect());
        let mut query = self.query.clone();
        query.insert(parameter.into(), (page + 1).to_string());
        let next = url::Url::parse_with_params(&self.url, query).expect("the fake's own URL");
        if more { reply.header("link", format!(r#"<{next}>; rel="next""#)) } else { reply }
    }

    /// A page as one field of an object that counts the items.
    pub fn page_in(&self, mut object: Value, field: &str, items: Vec<Value>) -> Reply {
        object["total_count"] = items.len().into();
        let mut reply = self.page(items);
        object[field] = reply.body.take();
        Reply { body: object, ..reply }
    }
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, body, headers: Vec::new() }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(
            status,
            json!({ "message": message, "documentation_url": "https://docs.github.com/rest" }),
        )
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub fn invalid(message: &str) -> Self {
        Self::failed_validation(json!({ "code": "custom", "message": message }))
    }

    pub fn invalid_field(field: &str) -> Self {
        Self::failed_validation(json!({ "code": "invalid", "field": field }))
    }

    fn failed_validation(error: Value) -> Self {
        let mut reply = Self::error(422, "Validation Failed");
        reply.body["errors"] = json!([error]);
        reply
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

impl From<Reply> for ResponseTemplate {
    fn from(reply: Reply) -> Self {
        Self::new(reply.status).set_body_json(reply.body).append_headers(reply.headers)
    }
}
