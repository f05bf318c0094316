//! Compiling values: those that a run computes, and those that params alone decide.

use std::sync::Arc;

use serde_json::Value;

use super::{Bound, Builder, Reader, values_of};
use crate::{
    chart::Site,
    expression::{Expression, Scope, Template},
    yaml::{Node, Shape},
};

impl Builder<'_, '_> {
    /// Compiles a value that is computed in a run.
    pub fn template(&mut self, node: &Node, site: &Site) -> Template {
        let template = self.reader().template(node);
        let expressions = template.expressions().into_iter();
        self.chart.expressions.extend(expressions.map(|found| (found.clone(), site.clone())));
        template
    }

    /// Compiles a bare expression. Where it is not a guard, it may also be written in braces.
    pub fn expression(&mut self, node: &Node, site: &Site) -> Option<Arc<Expression>> {
        let source = self.reader().text(node)?.trim();
        let inner = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let compiled = Expression::bare(inner.unwrap_or(source), &node.at);
        let compiled =
            Arc::new(compiled.map_err(|mistake| self.reader().mistakes.push(mistake)).ok()?);
        self.chart.expressions.push((compiled.clone(), site.clone()));
        Some(compiled)
    }

    /// Compiles the option `key` of `parent`, null if absent. One that holds no expression is
    /// converted now, to report what is wrong with it.
    pub fn option<T>(
        &mut self,
        parent: &Node,
        key: &str,
        site: &Site,
        convert: fn(Value) -> Result<T, String>,
    ) -> Template {
        let alone = Shape::Map(Vec::from_iter(parent.entry(key).cloned()));
        self.typed(&Node { at: parent.at.clone(), shape: alone }.as_written(), key, site, convert)
    }

    /// Like [`option`](Self::option), for a value whose numbers and booleans keep their types.
    pub fn typed<T>(
        &mut self,
        parent: &Node,
        key: &str,
        site: &Site,
        convert: fn(Value) -> Result<T, String>,
    ) -> Template {
        let written = parent.get(key).map(|node| self.converted(node, site, convert));
        written.unwrap_or_else(|| Template::literal(&parent.at, Value::Null))
    }

    pub fn converted<T>(
        &mut self,
        node: &Node,
        site: &Site,
        convert: fn(Value) -> Result<T, String>,
    ) -> Template {
        let mistakes = self.reader().mistakes.len();
        let template = self.template(node, site);
        if self.reader().mistakes.len() == mistakes
            && template.expressions().is_empty()
            && let Err(why) = convert(node.to_json())
        {
            self.reader().refuse(&node.at, why);
        }
        template
    }

    /// The value of something that only params may decide. None while one of those is open.
    pub fn fixed(&mut self, node: &Node) -> Option<Value> {
        self.compiler.reader.fixed(node, &self.bound)
    }

    /// [`fixed`](Self::fixed), then converted.
    pub fn fixed_as<T>(
        &mut self,
        node: &Node,
        convert: impl FnOnce(Value) -> Result<T, String>,
    ) -> Option<T> {
        convert(self.fixed(node)?).map_err(|why| self.reader().refuse(&node.at, why)).ok()
    }
}

impl Reader {
    pub fn fixed(&mut self, node: &Node, bound: &Bound) -> Option<Value> {
        let template = self.template(node);
        let open = |name: &str| bound.get(name).is_some_and(Option::is_none);
        if bound.values().any(Option::is_none)
            && template.reads(|path| path.touches("params", open))
        {
            return None;
        }
        let value = template.eval(&Scope::of(&values_of(bound)));
        value
            .map_err(|why| self.refuse(&node.at, format!("only `params` can be read here: {why}")))
            .ok()
    }
}
