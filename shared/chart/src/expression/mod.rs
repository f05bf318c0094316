//! Templates and guards, on MiniJinja.

mod engine;
mod names;
mod scope;

use std::sync::Arc;

use minijinja::{Environment, ErrorKind, value::ValueKind};
use serde_json::Value;
use sprag_protocol::api::Mistake;

pub(crate) use self::{
    engine::is_builtin,
    names::{Name, Path, pieces},
    scope::{Running, Scope},
};
use crate::{
    Halt,
    fields::kind_of,
    source::Position,
    unknown,
    values::DEEPEST,
    yaml::{Node, Shape},
};

/// The most bytes that one expression may give.
const LARGEST_RESULT: usize = 2 << 20;

/// A value from a workflow file, any text in which may be a template.
#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub at: Position,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Literal(Value),
    Computed(Arc<Expression>),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

#[derive(Debug)]
pub(crate) struct Expression {
    pub at: Position,
    /// As written, without the braces of a sole `{{ ... }}`.
    pub source: String,
    pub names: Vec<Name>,
    program: Program,
}

#[derive(Debug)]
enum Program {
    /// Keeps its value's type.
    Bare(minijinja::Expression<'static, 'static>),
    /// Renders the environment's one template.
    Text(Box<Environment<'static>>),
}

impl Template {
    pub fn parse(node: &Node) -> Result<Self, Mistake> {
        let form = match &node.shape {
            Shape::Text(text) if text.contains("{{") || text.contains("{%") => {
                Form::Computed(Arc::new(Expression::text(text, &node.at)?))
            }
            Shape::List(items) => {
                Form::List(items.iter().map(Self::parse).collect::<Result<_, _>>()?)
            }
            Shape::Map(entries) => Form::Map(
                entries
                    .iter()
                    .map(|entry| Ok((entry.key.clone(), Self::parse(&entry.value)?)))
                    .collect::<Result<_, _>>()?,
            ),
            _ => Form::Literal(node.to_json()),
        };
        Ok(Self { at: node.at.clone(), form })
    }

    pub fn literal(at: &Position, value: Value) -> Self {
        Self { at: at.clone(), form: Form::Literal(value) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.form, Form::Literal(Value::Null))
    }

    /// Its items, if it is written as a list.
    pub fn items(&self) -> Option<&[Self]> {
        match &self.form {
            Form::List(items) => Some(items),
            _ => None,
        }
    }

    /// Its text, if no expression is in it.
    pub fn text(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn expressions(&self) -> Vec<&Arc<Expression>> {
        match &self.form {
            Form::Literal(_) => Vec::new(),
            Form::Computed(expression) => vec![expression],
            Form::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Form::Map(entries) => entries.iter().flat_map(|(_, item)| item.expressions()).collect(),
        }
    }

    pub fn reads(&self, wanted: impl Fn(&Path) -> bool) -> bool {
        self.expressions().iter().any(|expression| expression.paths().any(&wanted))
    }

    pub fn eval(&self, scope: &Scope) -> Result<Value, Halt> {
        match &self.form {
            Form::Literal(value) => Ok(value.clone()),
            Form::Computed(expression) => expression.eval(scope),
            Form::List(items) => items.iter().map(|item| item.eval(scope)).collect(),
            Form::Map(entries) => {
                entries.iter().map(|(key, item)| Ok((key, item.eval(scope)?))).collect()
            }
        }
    }

    /// Evaluates, then converts. What `convert` refuses is an error at this template's position.
    pub fn read<T>(
        &self,
        scope: &Scope,
        convert: impl FnOnce(Value) -> Result<T, String>,
    ) -> Result<T, Halt> {
        convert(self.eval(scope)?).map_err(|why| failed(&self.at, why))
    }
}

impl Expression {
    pub fn bare(source: &str, at: &Position) -> Result<Self, Mistake> {
        let wrapped = format!("{{{{ ({source}) }}}}");
        let names = names::of(&wrapped).map_err(|error| syntax(&error, at))?;
        if names::sole_expression(&wrapped).is_none() {
            return Err(at.mistake("bad expression: unexpected `}}`"));
        }
        let compiled = engine::shared().compile_expression_owned(format!("({source})"));
        let program = Program::Bare(compiled.map_err(|error| syntax(&error, at))?);
        Ok(Self { at: at.clone(), source: source.trim().to_owned(), names, program })
    }

    fn text(source: &str, at: &Position) -> Result<Self, Mistake> {
        let names = names::of(source).map_err(|error| syntax(&error, at))?;
        if let Some(inner) = names::sole_expression(source) {
            return Self::bare(inner, at);
        }
        let mut environment = Box::new(engine::shared().clone());
        environment
            .add_template_owned("", source.to_owned())
            .map_err(|error| syntax(&error, at))?;
        Ok(Self {
            at: at.clone(),
            source: source.trim().to_owned(),
            names,
            program: Program::Text(environment),
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.names.iter().filter_map(|name| match name {
            Name::Path(path) | Name::Count(path) => Some(path),
            _ => None,
        })
    }

    pub fn test(&self, scope: &Scope) -> Result<bool, Halt> {
        let value = self.eval(scope)?;
        let wrong = || format!("a guard must give true or false, not {}", kind_of(&value));
        value.as_bool().ok_or_else(|| failed(&self.at, wrong()))
    }

    /// Tests a condition on a payload. One that cannot be computed, as when the payload lacks a
    /// field, does not hold.
    pub fn matches(&self, scope: &Scope) -> Result<bool, Halt> {
        match self.eval(scope) {
            Ok(Value::Null) | Err(Halt::Failed(_)) => Ok(false),
            value => self.truth(&value?).map_err(Halt::Failed),
        }
    }

    /// What a condition that gave `value` says.
    pub fn truth(&self, value: &Value) -> Result<bool, String> {
        let wrong = || format!("a condition must give true or false, not {}", kind_of(value));
        value.as_bool().ok_or_else(|| self.at.mistake(wrong()).to_string())
    }

    pub fn eval(&self, scope: &Scope) -> Result<Value, Halt> {
        let variables = scope.variables(self)?;
        let result = match &self.program {
            Program::Bare(expression) => expression.eval(variables.clone()),
            Program::Text(environment) => environment
                .get_template("")
                .and_then(|template| template.render(variables.clone()))
                .map(Into::into),
        };
        result
            .and_then(|value| to_json(&value, &mut { LARGEST_RESULT }, 0))
            .map_err(|error| self.explain(&error, scope, &variables))
    }

    /// MiniJinja does not say which name was undefined, so each one is looked up again.
    fn explain(
        &self,
        error: &minijinja::Error,
        scope: &Scope,
        variables: &minijinja::Value,
    ) -> Halt {
        let undefined = self.paths().find_map(|path| {
            let mut value = variables.clone();
            for (depth, part) in path.0.iter().enumerate() {
                let inner = value.get_attr(part).unwrap_or_default();
                if inner.is_undefined() {
                    let known = scope.names_in(&path.0[..depth]).unwrap_or_else(|| keys(&value));
                    return Some(path.mistake(depth, &self.at, known));
                }
                value = inner;
            }
            None
        });
        match (error.kind(), undefined) {
            (ErrorKind::OutOfFuel, _) => failed(
                &self.at,
                format!("the expression does too much work: more than {} operations", engine::FUEL),
            ),
            (kind, Some(mistake))
                if kind == ErrorKind::UndefinedError || describe(error).contains("undefined") =>
            {
                Halt::Failed(mistake.to_string())
            }
            _ => failed(&self.at, describe(error)),
        }
    }
}

impl Path {
    /// The mistake of its part at `depth` being none of `known`.
    pub fn mistake(&self, depth: usize, from: &Position, known: Vec<String>) -> Mistake {
        let what = match depth {
            0 => "name".to_owned(),
            _ => format!("field of `{}`:", self.0[..depth].join(".")),
        };
        from.find(&self.0[..=depth].join(".")).mistake(unknown(&what, &self.0[depth], known))
    }
}

fn keys(value: &minijinja::Value) -> Vec<String> {
    let keys = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Map);
    keys.into_iter().flatten().map(|key| key.to_string()).collect()
}

/// Converts within `room` bytes, since a lazy sequence can be far larger than the fuel it cost.
fn to_json(
    value: &minijinja::Value,
    room: &mut usize,
    depth: usize,
) -> Result<Value, minijinja::Error> {
    let invalid = |why: String| minijinja::Error::new(ErrorKind::InvalidOperation, why);
    *room = room.checked_sub(value.as_str().map_or(8, |text| text.len() + 2)).ok_or_else(|| {
        invalid(format!("the result is larger than {} MiB", LARGEST_RESULT >> 20))
    })?;
    if depth > DEEPEST {
        return Err(invalid(format!("the result is nested more than {DEEPEST} levels deep")));
    }
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| to_json(&item, room, depth + 1)).collect()
        }
        ValueKind::Map => value
            .try_iter()?
            .map(|key| Ok((key.to_string(), to_json(&value.get_item(&key)?, room, depth + 1)?)))
            .collect(),
        kind => match serde_json::to_value(value) {
            Ok(json) if kind != ValueKind::Plain && json.is_null() == value.is_none() => Ok(json),
            _ => Err(invalid(format!("`{value}` is not a JSON value"))),
        },
    }
}

fn describe(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

fn syntax(error: &minijinja::Error, at: &Position) -> Mistake {
    at.mistake(format!("bad expression: {}", describe(error)))
}

fn failed(at: &Position, why: impl Into<String>) -> Halt {
    Halt::Failed(at.mistake(why).to_string())
}
