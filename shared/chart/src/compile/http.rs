//! The `http` invocation.

use indexmap::IndexMap;
use sprag_protocol::invocation::Header;

use super::Builder;
use crate::{
    Invoke,
    chart::Site,
    convert::{self, arguments},
    expression::{Name, Template, pieces},
    http::{self, Address, HeaderValue, HttpOptions},
    yaml::{Entry, Node, Shape},
};

/// These decide where a request goes and where it ends.
const RESERVED: [&str; 3] = ["host", "content-length", "transfer-encoding"];

impl Builder<'_, '_> {
    pub fn http(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let node = &node.or_under("url");
        self.reader().keys(node, &["method", "url", "query", "headers", "json", "idempotent"]);
        let mut headers = IndexMap::new();
        for entry in self.reader().entries(node.get("headers")) {
            headers.extend(
                self.header_value(entry, site).map(|value| (entry.key.to_lowercase(), value)),
            );
        }
        let url = self.reader().required(node, "url")?;
        Some(Invoke::Http(Box::new(HttpOptions {
            method: self.option(node, "method", site, http::method),
            url: self.address(url, site)?,
            query: self.option(node, "query", site, convert::object),
            json: self.typed(node, "json", site, Ok),
            idempotent: self.reader().flag(node, "idempotent"),
            headers,
        })))
    }

    /// What reads only params becomes fixed text. Everything else is run data.
    fn address(&mut self, node: &Node, site: &Site) -> Option<Address> {
        let written = self.reader().text(node)?;
        Template::parse(node).map_err(|mistake| self.reader().mistakes.push(mistake)).ok()?;
        let Some(pieces) = pieces(written) else {
            self.reader().refuse(&node.at, "a URL holds text and `{{ ... }}`, and no `{% ... %}`");
            return None;
        };
        let (mut address, mut open) = (Address::default(), false);
        for (piece, computed) in pieces {
            let mut text = piece.to_owned();
            if computed {
                let piece = Node { at: node.at.clone(), shape: Shape::Text(text) };
                if is_run_data(&self.reader().template(&piece)) {
                    address.rest.push((self.template(&piece, site), String::new()));
                    continue;
                }
                let fixed = self.fixed_as(&piece, convert::text);
                open |= fixed.is_none() && address.rest.is_empty();
                text = fixed.flatten().unwrap_or_default();
            }
            address.rest.last_mut().map_or(&mut address.start, |(_, after)| after).push_str(&text);
        }
        if let Some(why) = address.check().err().filter(|_| !open) {
            self.reader().refuse(&node.at, why);
        }
        Some(address)
    }

    fn header_value(
        &mut self,
        Entry { key, at, value }: &Entry,
        site: &Site,
    ) -> Option<HeaderValue> {
        let token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if key.is_empty()
            || !key.chars().all(token)
            || RESERVED.contains(&key.to_lowercase().as_str())
        {
            self.reader().refuse(at, format!("a workflow cannot set a header named `{key}`"));
        }
        if !value.is_map() {
            return Some(HeaderValue::Computed(self.template(&value.as_written(), site)));
        }
        self.reader().keys(value, &["secret", "prefix"]);
        let secret = self.reader().required(value, "secret")?;
        let secret = self.fixed_as(secret, |name| arguments::name(name, "a secret"))?;
        let prefix = value.get("prefix").and_then(|prefix| self.fixed_as(prefix, convert::text)?);
        Some(HeaderValue::Fixed(Header::Secret { secret, prefix: prefix.unwrap_or_default() }))
    }
}

fn is_run_data(template: &Template) -> bool {
    let asks = |name: &Name| matches!(name, Name::Function(function) if function == "in_state");
    template.reads(|path| path.root() != "params")
        || template.expressions().iter().any(|one| one.names.iter().any(asks))
}
