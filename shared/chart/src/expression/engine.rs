//! How MiniJinja is set up.

use std::sync::LazyLock;

use minijinja::{
    AutoEscape, Environment, ErrorKind, UndefinedBehavior, syntax::SyntaxConfig, value::ValueKind,
};

use super::{LARGEST_RESULT, Name, to_json};

pub(super) const FUEL: u64 = 200_000;

pub(super) fn shared() -> &'static Environment<'static> {
    static SHARED: LazyLock<Environment> = LazyLock::new(|| {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_debug(false);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
        environment.set_syntax(syntax.expect("the default delimiters are valid"));
        // Anything but text is written as JSON, where MiniJinja would write Python's `True`.
        environment.set_formatter(|out, _, value| {
            let written = match value.as_str().filter(|_| value.kind() == ValueKind::String) {
                Some(text) => out.write_str(text),
                None => write!(out, "{}", to_json(value, &mut { LARGEST_RESULT }, 0)?),
            };
            written.map_err(|_| ErrorKind::WriteFailure.into())
        });
        environment
    });
    &SHARED
}

/// Whether MiniJinja has this filter, test or function.
pub(crate) fn is_builtin(name: &Name) -> bool {
    let mut state = shared().empty_state();
    let kind = match name {
        Name::Filter(filter) => state.apply_filter(filter, &[]).err(),
        Name::Test(test) => state.perform_test(test, &[]).err(),
        Name::Function(function) => return state.lookup(function).is_some(),
        Name::Path(_) | Name::Count(_) | Name::State(_) => return false,
    };
    !matches!(
        kind.map(|error| error.kind()),
        Some(ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
    )
}
