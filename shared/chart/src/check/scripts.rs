//! Run data in the argument that a shell reads as its script.

use minijinja::machinery::{ast::Expr, parse_expr};
use sprag_protocol::api::Mistake;

use crate::{
    Chart, Invoke,
    expression::{Expression, Template},
};

const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "pwsh"];

pub(crate) fn scripts(chart: &Chart) -> Vec<Mistake> {
    let commands = chart.states.iter().flat_map(|state| {
        let own = match &state.invoke {
            Some(Invoke::Command(options)) => Some(&options.argv),
            Some(Invoke::Interactive { argv, .. }) => Some(&argv.0),
            _ => None,
        };
        own.into_iter().chain(state.workspace.as_ref().map(|plan| &plan.setup))
    });
    let warn = |script: &Template| {
        script.at.mistake(
            "run data is placed in a shell's script, where it would run as code; \
             pass it in `env` or as a later argument",
        )
    };
    commands.filter_map(tainted).map(warn).collect()
}

fn tainted(argv: &Template) -> Option<&Template> {
    let Some(items) = argv.items() else {
        let builds =
            |one: &Expression| parse_expr(&one.source).is_ok_and(|tree| builds_script(&tree));
        return argv
            .expressions()
            .into_iter()
            .any(|one| reads_data(one) && builds(one))
            .then_some(argv);
    };
    let script = items.get(script_at(&items.iter().map(Template::text).collect::<Vec<_>>())?)?;
    script.expressions().into_iter().any(|one| reads_data(one)).then_some(script)
}

/// Which of `words` is a script. One that is computed is none.
fn script_at(words: &[Option<&str>]) -> Option<usize> {
    let is_shell = |word: &str| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
    let shell = words.iter().position(|word| word.is_some_and(is_shell))?;
    let is_c = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let flag = shell + words[shell..].iter().position(|word| word.is_some_and(is_c))?;
    (flag..words.len()).find(|index| !words[*index].is_some_and(|word| word.starts_with('-')))
}

/// Whether an expression spells out a list whose script is neither text nor a param.
fn builds_script(tree: &Expr) -> bool {
    match tree {
        Expr::IfExpr(choice) => {
            builds_script(&choice.true_expr)
                || choice.false_expr.as_ref().is_some_and(builds_script)
        }
        Expr::BinOp(two) => builds_script(&two.left) || builds_script(&two.right),
        Expr::List(list) => {
            let words = list.items.iter().map(|item| match item {
                Expr::Const(constant) => constant.value.as_str(),
                _ => None,
            });
            script_at(&words.collect::<Vec<_>>()).is_some_and(|index| !is_fixed(&list.items[index]))
        }
        _ => false,
    }
}

fn is_fixed(tree: &Expr) -> bool {
    match tree {
        Expr::Const(_) => true,
        Expr::Var(variable) => variable.id == "params",
        Expr::GetAttr(field) => is_fixed(&field.expr),
        Expr::BinOp(two) => is_fixed(&two.left) && is_fixed(&two.right),
        _ => false,
    }
}

/// The run's id, a count and a commit's hash are sprag's own, and safe in a script.
fn reads_data(expression: &Expression) -> bool {
    expression.paths().any(|path| {
        !matches!(
            (path.root(), path.field()),
            ("params", _)
                | ("run", Some("id"))
                | ("loop", Some("iteration"))
                | ("workspace", Some("base" | "head"))
        )
    })
}
