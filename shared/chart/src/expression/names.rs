//! The names that an expression uses. They decide which large values it loads and what `check` can
//! say of it. They are read from its instructions, because MiniJinja's `undeclared_variables`
//! overlooks some, such as the subject of a slice.

use minijinja::machinery::{self, CodeGenerator, Instruction, Token};

const MOST_WORDS: usize = 400;
const MOST_BRANCHES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Name {
    Path(Path),
    /// A step's `executions` of which only the length is taken, so that none need be loaded.
    Count(Path),
    Function(String),
    Filter(String),
    Test(String),
    /// The literal argument of `in_state`.
    State(String),
}

/// A variable and the fields read from it, as in `event.output.tail`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path(pub Vec<String>);

impl Path {
    pub fn root(&self) -> &str {
        &self.0[0]
    }

    /// The first field, or none where the variable is used whole.
    pub fn field(&self) -> Option<&str> {
        self.0.get(1).map(String::as_str)
    }

    /// Whether it may read this field of this step.
    pub fn touches_step(&self, step: &str, field: &str) -> bool {
        self.touches("steps", |name| name == step) && self.0.get(2).is_none_or(|own| own == field)
    }

    /// Whether it may read a field of `root` for which `wanted` holds.
    pub fn touches(&self, root: &str, wanted: impl Fn(&str) -> bool) -> bool {
        self.root() == root && self.field().is_none_or(wanted)
    }
}

/// MiniJinja limits how deep brackets go, but not chains such as `a + b + c` or `elif`s, whose
/// trees it walks by recursion. A long enough one would overflow the stack.
fn require_shallow(template: &str) -> Result<(), minijinja::Error> {
    let (mut words, mut branches) = (0, 0);
    for (token, _) in machinery::tokenize(template, false, Default::default()).map_while(Result::ok)
    {
        match token {
            Token::VariableStart | Token::BlockStart => words = 0,
            Token::Ident("elif") => branches += 1,
            Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Comma | Token::Colon => {}
            _ => words += 1,
        }
        if words > MOST_WORDS || branches > MOST_BRANCHES {
            let why = format!(
                "it has more than {MOST_WORDS} names and operators, or {MOST_BRANCHES} `elif`s"
            );
            return Err(minijinja::Error::new(minijinja::ErrorKind::SyntaxError, why));
        }
    }
    Ok(())
}

pub(super) fn of(template: &str) -> Result<Vec<Name>, minijinja::Error> {
    require_shallow(template)?;
    let mut generator = CodeGenerator::new("", template);
    generator.compile_stmt(&machinery::parse(template, "", Default::default())?);
    let (compiled, _) = generator.finish();
    let code: Vec<_> = (0..).map_while(|index| compiled.get(index)).collect();
    let mut locals = Vec::new();
    let mut names = Vec::new();
    // Inside `{% for %}`, `loop` is MiniJinja's own.
    let mut loops = 0;
    for (index, instruction) in code.iter().enumerate() {
        // A local may hide one of sprag's variables in only part of a template.
        let outside =
            |name: &str| super::Scope::VARIABLES.contains(&name) || !locals.contains(&name);
        let name = match **instruction {
            Instruction::Lookup("loop") | Instruction::CallFunction("loop", _) if loops > 0 => {
                continue;
            }
            Instruction::Lookup(root) if outside(root) => {
                let fields = code[index + 1..].iter().map_while(|next| match next {
                    Instruction::GetAttr(field) => Some(*field),
                    _ => None,
                });
                let hidden = locals.contains(&root);
                let parts = std::iter::once(root).chain(fields.filter(|_| !hidden));
                let path = Path(parts.map(str::to_owned).collect());
                match code.get(index + path.0.len()) {
                    Some(Instruction::ApplyFilter("length" | "count", ..))
                        if root == "steps" && path.0.len() == 3 =>
                    {
                        Name::Count(path)
                    }
                    _ => Name::Path(path),
                }
            }
            Instruction::CallFunction(function, _) if outside(function) => {
                if let ("in_state", Some(Instruction::LoadConst(id))) =
                    (function, code[..index].last())
                {
                    names.push(Name::State(id.to_string()));
                }
                Name::Function(function.to_owned())
            }
            Instruction::ApplyFilter(filter, ..) => Name::Filter(filter.to_owned()),
            Instruction::PerformTest(test, ..) => Name::Test(test.to_owned()),
            Instruction::StoreLocal(local) => {
                locals.push(local);
                continue;
            }
            Instruction::PushLoop(_) => {
                loops += 1;
                continue;
            }
            Instruction::PopLoopFrame => {
                loops -= 1;
                continue;
            }
            _ => continue,
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

/// A template as its text and the sources of its `{{ ... }}`, the latter marked true. None if it
/// has a block or bad syntax.
pub(crate) fn pieces(template: &str) -> Option<Vec<(&str, bool)>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for token in machinery::tokenize(template, false, Default::default()) {
        match token.ok()? {
            (Token::TemplateData(text), _) => pieces.push((text, false)),
            (Token::VariableStart, span) => start = span.start_offset as usize,
            (Token::VariableEnd, span) => {
                pieces.push((template.get(start..span.end_offset as usize)?, true))
            }
            (Token::BlockStart, _) => return None,
            _ => {}
        }
    }
    Some(pieces)
}

/// What stands between the braces, if the template is exactly one `{{ ... }}`.
pub(super) fn sole_expression(template: &str) -> Option<&str> {
    if !template.starts_with("{{") {
        return None;
    }
    let mut tokens = machinery::tokenize(template, false, Default::default()).map_while(Result::ok);
    let (_, open) = tokens.next()?;
    let (_, close) = tokens.find(|(token, _)| matches!(token, Token::VariableEnd))?;
    let inner = template.get(open.end_offset as usize..close.start_offset as usize);
    inner.filter(|_| close.end_offset as usize == template.len())
}
