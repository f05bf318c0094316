//! Everything that sprag says on GitHub. It is all made inert again as it is posted.

use serde_json::Value;
use sprag_github::command;
use sprag_protocol::{
    api::{self, Status},
    github::{Subject, WhyNot},
};

/// Leaves room in one comment for the rest, which says what to type.
const LONGEST_VALUE: usize = 8000;

/// Text of somebody else's, as a code block that it cannot end.
fn quoted(text: &str) -> String {
    let text = format!("{:.LONGEST_VALUE$}", text.trim());
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

fn word(text: &str) -> String {
    format!("`{:.80}`", text.replace(['`', '\n'], ""))
}

pub fn not_allowed(login: &str) -> String {
    format!(
        "{} has no write permission here, so sprag takes no commands or reviews from them.",
        word(login)
    )
}

pub fn misspelt(typed: &str, rest: &str) -> String {
    format!(
        "{} did nothing. Did you mean {}?",
        word(typed),
        word(format!("/sprag {rest}").trim_end())
    )
}

pub fn nothing_here(typed: &str, commands: &[String]) -> String {
    let hint = match command::suggest(typed, commands.iter().map(String::as_str)) {
        _ if commands.iter().any(|known| known == typed) => {
            " No workflow takes it on this page.".to_owned()
        }
        Some(near) => format!(" Did you mean `/sprag {near}`?"),
        None => commands
            .first()
            .map(|first| format!(" `/sprag {first}` starts one."))
            .unwrap_or_default(),
    };
    format!("{} did nothing: no run is under way here.{hint}", word(&format!("/sprag {typed}")))
}

pub fn not_started(workflow: &str, why: &str) -> String {
    format!("No run of `{workflow}` was started:\n\n{}", quoted(why))
}

pub fn why_not(to: &str, why: &WhyNot) -> String {
    let to = word(to);
    match why {
        WhyNot::EarlierCommit(commit) => format!(
            "The review by {to} is of {commit:.12}, and there is a newer commit, so it moved nothing. Review that one."
        ),
        WhyNot::Overtaken => {
            format!("A review by {to} arrived after a later one of theirs, so it moved nothing.")
        }
        WhyNot::Unannounced => format!(
            "The command by {to} was written before the status comment said what it says now, so it moved nothing. Read that, and send it again."
        ),
        WhyNot::NoGate => format!(
            "The command by {to} moved nothing: the run is not waiting for an answer. A plain comment reaches an agent that is at work."
        ),
        WhyNot::Ended => format!("The run ended before it could use what {to} sent."),
        WhyNot::Refused(why) => format!("What {to} sent moved nothing:\n\n{}", quoted(why)),
    }
}

/// The one comment that says how a run stands. `mappings` has a list for each gate.
pub fn status(run: &api::Run, pull: Option<&Subject>, mappings: &[Vec<(&str, &str)>]) -> String {
    let id = run.id.short();
    let headline = match run.status {
        Status::Queued => "is waiting for one of this workflow's other runs to end".to_owned(),
        Status::Paused => format!(
            "is paused: {}. `sprag resume {id}` lets it go on",
            run.paused.as_deref().unwrap_or_default()
        ),
        Status::Active if !run.gates.is_empty() => "is waiting for you".to_owned(),
        Status::Active if run.turns.len() == 1 => {
            "has an agent at work. A comment here reaches it".to_owned()
        }
        Status::Active => "is at work".to_owned(),
        Status::Done => format!(
            "is done{}",
            run.output["outcome"]
                .as_str()
                .map(|outcome| format!(": {}", word(outcome)))
                .unwrap_or_default()
        ),
        Status::Failed => format!("has failed. `sprag retry {id}` goes on from there"),
        Status::Cancelled => "was cancelled".to_owned(),
    };
    let mut parts = vec![format!("**sprag** {headline}.")];
    parts.extend(run.error.as_deref().map(quoted));
    parts.extend(pull.map(|pull| format!("Pull request: {pull}")));
    for (gate, mappings) in run.gates.iter().zip(mappings) {
        let commit =
            gate.commit.as_ref().map(|commit| format!(", at commit {commit}")).unwrap_or_default();
        parts.push(format!("**{}**{commit}", gate.id));
        parts.push(
            gate.accepts.iter().map(|event| option(event, mappings)).collect::<Vec<_>>().join("\n"),
        );
        for (name, value) in gate.show.iter().filter(|(_, value)| !value.is_null()) {
            parts.push(format!(
                "{}:\n{}",
                word(name),
                quoted(&value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned))
            ));
        }
    }
    let cancel = if run.status.is_over() { "" } else { " `/sprag cancel` ends it." };
    parts.push(format!("Run `{id}` of `{}` has used {}.{cancel}", run.workflow, run.usage));
    parts.join("\n\n")
}

fn option(
    api::Event { event, description, schema }: &api::Event,
    mappings: &[(&str, &str)],
) -> String {
    let field =
        schema["required"].as_array().and_then(|names| names.first()).and_then(Value::as_str);
    let field = field.map(|name| format!(" {}", name.to_uppercase())).unwrap_or_default();
    let review =
        mappings.iter().filter(|(_, sent)| sent == event).find_map(|(signal, _)| match *signal {
            "review.approved" => Some(", or an approving review"),
            "review.changes_requested" => Some(", or a review that requests changes"),
            _ => None,
        });
    let description = description.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
    format!("- `/sprag {event}{field}`{}{description}", review.unwrap_or_default())
}
