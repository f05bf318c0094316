//! Reads YAML nodes as the shapes that a workflow expects, noting each one that is not.

use serde_json::Value;
use sprag_protocol::api::Mistake;

use crate::{
    expression::Template,
    fields::kind_of,
    schema::Vocabulary,
    source::Position,
    unknown,
    yaml::{Entry, Node, Shape},
};

const MOST_MISTAKES: usize = 100;

#[derive(Default)]
pub(super) struct Reader {
    pub mistakes: Vec<Mistake>,
    /// Where this is present, it collects the keys that each kind of map can have.
    pub vocabulary: Option<Vocabulary>,
}

impl Reader {
    pub fn refuse(&mut self, at: &Position, message: impl Into<String>) {
        if self.mistakes.len() < MOST_MISTAKES {
            self.mistakes.push(at.mistake(message));
        }
    }

    pub fn unknown<S: AsRef<str>>(
        &mut self,
        at: &Position,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) {
        if self.mistakes.len() < MOST_MISTAKES {
            self.refuse(at, unknown(what, name, known));
        }
    }

    fn expected(&mut self, node: &Node, wanted: &str) {
        self.refuse(&node.at, format!("expected {wanted}, not {}", kind_of(&node.to_json())));
    }

    /// A map's entries. Nothing at all is an empty map.
    pub fn entries<'n>(&mut self, node: Option<&'n Node>) -> &'n [Entry] {
        match node.map(|node| (node, &node.shape)) {
            Some((_, Shape::Map(entries))) => return entries,
            None | Some((_, Shape::Null)) => {}
            Some((node, _)) => self.expected(node, "a map"),
        }
        &[]
    }

    /// Requires a map whose keys are among `known`, which are the language's.
    pub fn keys(&mut self, node: &Node, known: &[&str]) {
        self.note_keys(known);
        self.names(node, known);
    }

    pub fn note_keys(&mut self, known: &[&str]) {
        if let Some(vocabulary) = &mut self.vocabulary {
            vocabulary.insert(known.iter().map(|key| key.to_string()).collect());
        }
    }

    /// Requires a map whose keys are among `known`.
    pub fn names(&mut self, node: &Node, known: &[&str]) {
        for entry in self.entries(Some(node)) {
            if !known.contains(&entry.key.as_str()) {
                self.unknown(&entry.at, "field", &entry.key, known);
            }
        }
    }

    pub fn required<'n>(&mut self, node: &'n Node, key: &str) -> Option<&'n Node> {
        let found = node.get(key);
        if found.is_none() {
            self.refuse(&node.at, format!("`{key}` is required here"));
        }
        found
    }

    pub fn text<'n>(&mut self, node: &'n Node) -> Option<&'n str> {
        match &node.shape {
            Shape::Text(text) | Shape::Scalar(_, text) => return Some(text),
            _ => self.expected(node, "text"),
        }
        None
    }

    pub fn text_at<'n>(&mut self, parent: &'n Node, key: &str) -> Option<&'n str> {
        self.text(parent.get(key)?)
    }

    pub fn flag(&mut self, parent: &Node, key: &str) -> bool {
        let Some(node) = parent.get(key) else { return false };
        node.to_json().as_bool().unwrap_or_else(|| {
            self.expected(node, "true or false");
            false
        })
    }

    /// What the word at `node` stands for among `choices`.
    pub fn choice<T: Clone>(
        &mut self,
        node: &Node,
        what: &str,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let word = self.text(node)?;
        self.word(&node.at, word, what, choices)
    }

    pub fn word<T: Clone>(
        &mut self,
        at: &Position,
        word: &str,
        what: &str,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let found = choices.iter().find(|(name, _)| *name == word);
        if found.is_none() {
            self.unknown(at, what, word, choices.iter().map(|(name, _)| name));
        }
        found.map(|(_, value)| value.clone())
    }

    /// Requires a name that can stand in a URL, a branch and a tool's name: letters, digits and
    /// the `others`.
    pub fn name(&mut self, at: &Position, name: &str, what: &str, others: &str) {
        let fits = |c: char| c.is_alphanumeric() || others.contains(c);
        let gap = name.split('.').any(str::is_empty);
        if gap || name.chars().count() > 64 || !name.chars().all(fits) {
            self.refuse(at, format!("{what} must be 1 to 64 letters, digits or `{others}`"));
        }
    }

    pub fn template(&mut self, node: &Node) -> Template {
        Template::parse(node).unwrap_or_else(|mistake| {
            self.mistakes.push(mistake);
            Template::literal(&node.at, Value::Null)
        })
    }
}
