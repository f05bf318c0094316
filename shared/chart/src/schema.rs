//! The JSON Schema of a workflow file, for editors.

use std::collections::BTreeSet;

use sprag_protocol::api::Bundle;

use crate::{Mistakes, compile};

/// The schema. It takes every file that compiles, and catches misspelt keys.
pub const TEXT: &str = include_str!("../../../workflows/workflow.schema.json");

/// For each kind of map, the keys that it can have.
pub type Vocabulary = BTreeSet<BTreeSet<String>>;

/// What the compiler would take in each map of `bundle`, which is what the schema must know.
pub fn vocabulary(bundle: Bundle) -> Result<Vocabulary, Mistakes> {
    compile::vocabulary(bundle)
}
