//! `check`.

use std::{path::Path, process::ExitCode};

use serde_json::json;
use sprag_chart::{Mistakes, Report};
use sprag_protocol::api::Mistake;

use super::{Source, read};
use crate::{pairs::Pair, print};

pub fn check(files: &[String], params: &[Pair], strict: bool, json: bool) -> ExitCode {
    let mut all_sound = true;
    for file in files {
        let examined = examine(file, params).or_else(|error| {
            error.downcast().map(|Mistakes(problems)| Report { problems, ..Report::default() })
        });
        let Ok(Report { problems, warnings, proved }) =
            examined.inspect_err(|error| tell!("error: {error:#}"))
        else {
            all_sound = false;
            continue;
        };
        let sound = problems.is_empty() && (warnings.is_empty() || !strict);
        all_sound &= sound;
        if json {
            print::json(
                &json!({ "file": file, "problems": problems, "warnings": warnings, "proved": proved }),
            );
            continue;
        }
        problems.iter().for_each(|problem| tell!("{}", shown(problem)));
        warn(&warnings);
        if sound {
            say!("{file}: ok");
            proved.iter().for_each(|rule| tell!("  proved: {rule}"));
        }
    }
    print::exit_code(all_sound)
}

fn examine(file: &str, params: &[Pair]) -> anyhow::Result<Report> {
    let source = Source::open(file)?;
    let Report { problems, warnings, proved } = source.compile(source.typed(params)?)?.examine();
    let [problems, warnings] = [problems, warnings].map(|list| source.located(Mistakes(list)).0);
    Ok(Report { problems, warnings, proved })
}

pub fn warn(warnings: &[Mistake]) {
    for warning in warnings {
        tell!(
            "{}",
            shown(&Mistake { message: format!("warning: {}", warning.message), ..warning.clone() })
        );
    }
}

/// One with a trace is shown with that, and any other with its line.
fn shown(mistake: &Mistake) -> String {
    let excerpt = (!mistake.message.contains('\n')).then(|| excerpt(mistake)).flatten();
    format!("{mistake}{}", excerpt.unwrap_or_default())
}

/// The line that a mistake is on, with a mark under its column.
fn excerpt(mistake: &Mistake) -> Option<String> {
    let text = read(Path::new(&mistake.file)).ok()?;
    let line = text.lines().nth(mistake.line as usize - 1).filter(|line| line.len() <= 200)?;
    let column = (mistake.column as usize).min(line.len() + 1);
    Some(format!("\n    {line}\n    {:>column$}", "^"))
}
