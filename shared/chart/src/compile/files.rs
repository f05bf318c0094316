//! Finds the files that a workflow names, follows `extends`, and binds params.

use std::{rc::Rc, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value;
use sprag_protocol::api::Mistake;

use super::{Bound, Compiler};
use crate::{
    shipped,
    source::{Position, Source},
    unknown,
    yaml::{self, Node},
};

const DEEPEST_NESTING: usize = 16;

/// A param that can be given when a workflow is pushed or run.
#[derive(Clone, Debug)]
pub struct Param {
    /// Its name.
    pub name: String,
    /// Its JSON Schema.
    pub schema: Value,
    /// Whether it must be given.
    pub open: bool,
}

/// Values for params, each with where it was written. None stands for one that an open param decides.
pub(super) type Given = IndexMap<String, (Option<Value>, Position)>;

/// The file at the end of a line of `extends`, with its params.
pub(super) struct Resolved {
    pub name: String,
    pub root: Rc<Node>,
    pub bound: Bound,
    /// Those of every file in the line.
    pub params: Vec<Param>,
    pub open: Vec<Mistake>,
    /// The files that extend it, nearest first, each with its own params.
    pub layers: Vec<(Rc<Node>, Bound)>,
}

impl Compiler<'_> {
    pub fn resolve_main(&mut self) -> Option<Resolved> {
        let name = self.given.main.clone();
        let source = Arc::new(Source { name: name.clone(), text: String::new() });
        let top = Position { source, line: 1, column: 1 };
        let params = self.given.params.iter();
        let given = params.map(|(key, value)| (key.clone(), (Some(value.clone()), top.clone())));
        self.resolve(&name, &top, given.collect())
    }

    /// Resolves the workflow that `reference` names, with the params that `with` gives.
    pub fn resolve_named(
        &mut self,
        reference: &Node,
        with: Option<&Node>,
        bound: &Bound,
        over: Given,
    ) -> Option<Resolved> {
        let file = file_name(&reference.at.source.name, self.reader.text(reference)?);
        let mut given = Given::new();
        for entry in self.reader.entries(with) {
            given.insert(
                entry.key.clone(),
                (self.reader.fixed(&entry.value, bound), entry.at.clone()),
            );
        }
        given.extend(over);
        self.resolve(&file, &reference.at, given)
    }

    pub fn resolve(&mut self, file: &str, from: &Position, mut given: Given) -> Option<Resolved> {
        if self.stack.iter().any(|outer| outer == file) || self.stack.len() >= DEEPEST_NESTING {
            let line = self.stack.join(" -> ");
            self.reader.refuse(
                from,
                format!("workflows include each other without end: {line} -> {file}"),
            );
            return None;
        }
        let root = self.load(file, from)?;
        let mut resolved = self.bind(&root, &mut given);
        let Some(base) = root.get("extends") else {
            for (name, (_, at)) in &given {
                self.reader.unknown(at, "param", name, resolved.bound.keys());
            }
            return Some(resolved);
        };
        self.reader
            .keys(&root, &["name", "description", "extends", "with", "params", "limits", "rules"]);
        self.stack.push(file.to_owned());
        let base = self.resolve_named(base, root.get("with"), &resolved.bound, given);
        self.stack.pop();
        let base = base?;
        resolved.params.extend(
            base.params.into_iter().filter(|param| !resolved.bound.contains_key(&param.name)),
        );
        resolved.open.extend(base.open);
        if root.get("name").is_none() {
            resolved.name = base.name;
        }
        let layers = [base.layers, vec![(root, resolved.bound)]].concat();
        Some(Resolved { root: base.root, bound: base.bound, layers, ..resolved })
    }

    /// Takes this file's own params out of `given`.
    fn bind(&mut self, root: &Rc<Node>, given: &mut Given) -> Resolved {
        let name = root.get("name").or_else(|| match root.get("extends") {
            Some(_) => None,
            None => self.reader.required(root, "name"),
        });
        let name = name.and_then(|node| {
            let name = self.reader.text(node)?;
            self.reader.name(&node.at, name, "a workflow's name", "-_");
            Some(name.to_owned())
        });
        let (bound, params, open, layers) = Default::default();
        let mut resolved = Resolved {
            name: name.unwrap_or_default(),
            root: root.clone(),
            bound,
            params,
            open,
            layers,
        };
        let fields = self.reader.fields(root.get("params"));
        for ((name, field), entry) in fields.0.iter().zip(self.reader.entries(root.get("params"))) {
            let supplied = given.shift_remove(name);
            let open = supplied.is_none() && field.default.is_none();
            let value = match supplied {
                Some((Some(value), at)) => field
                    .admit(name, value)
                    .map_err(|why| self.reader.refuse(&at, format!("param {why}")))
                    .ok(),
                Some((None, _)) => None,
                None => field.default.clone(),
            };
            if open {
                let file = root.at.source.name.trim_start_matches(shipped::PREFIX);
                resolved.open.push(entry.at.mistake(format!(
                    "the param `{name}` is open; give it with `-p {name}=VALUE`, or bind it in a file:\n    \
                     extends: {file}\n    with:\n      {name}: VALUE"
                )));
            }
            resolved.bound.insert(name.clone(), value);
            resolved.params.push(Param {
                name: name.clone(),
                schema: field.schema.clone().into(),
                open,
            });
        }
        resolved
    }

    fn load(&mut self, file: &str, from: &Position) -> Option<Rc<Node>> {
        if let Some(root) = self.parsed.get(file) {
            return Some(root.clone());
        }
        let text = match (self.given.files.get(file), file.strip_prefix(shipped::PREFIX)) {
            (Some(text), _) => Ok(text.clone()),
            (None, Some(name)) => shipped::text(name).map(str::to_owned).ok_or_else(|| {
                let known = shipped::WORKFLOWS.map(|(name, _)| name);
                format!(
                    "{} (a file's name ends in .yaml)",
                    unknown("shipped workflow", name, known)
                )
            }),
            (None, None) => (self.read)(file).map_err(|why| format!("cannot read `{file}`: {why}")),
        };
        let text = text.map_err(|why| self.reader.refuse(from, why)).ok()?;
        let root =
            yaml::parse(file, &text).map_err(|mistake| self.reader.mistakes.push(mistake)).ok()?;
        if !root.is_map() {
            self.reader.refuse(&root.at, "a workflow is a map, with `name` and `states`");
            return None;
        }
        self.used.files.insert(file.to_owned(), text);
        Some(self.parsed.entry(file.to_owned()).or_insert(Rc::new(root)).clone())
    }
}

/// The name in the bundle of what the file `from` calls `reference`.
pub(super) fn file_name(from: &str, reference: &str) -> String {
    if !reference.contains(['/', '.']) {
        return format!("{}{reference}", shipped::PREFIX);
    }
    let mut parts: Vec<&str> =
        if reference.starts_with('/') { vec!["", ""] } else { from.split('/').collect() };
    parts.pop();
    for part in reference.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| !["..", ""].contains(last)) => {
                parts.truncate(parts.len() - 1)
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
