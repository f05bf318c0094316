//! Everything that sprag itself says to an agent.

use sprag_protocol::{
    runner::Runner,
    sandbox::{Again, Turn},
    steer::Message,
    turn::Notice,
};

use crate::menu::tool_name;

/// The text for one attempt, in a conversation that is `empty` or not.
pub(super) fn compose(turn: &Turn, empty: bool) -> String {
    let brief = &turn.brief;
    let by_command = matches!(brief.runner, Runner::Command(_));
    let mut parts: Vec<String> = Vec::new();
    parts.extend(brief.instructions.clone().filter(|_| empty));
    parts.extend(turn.notices.iter().map(notice));
    // A program that is run anew remembers nothing by itself, so it is told its task each time.
    if empty || by_command || !turn.prompted {
        parts.push(brief.follow_up.as_ref().filter(|_| !empty).unwrap_or(&brief.prompt).clone());
    }
    parts.extend(turn.again.map(|again| reason(again).to_owned()));
    parts.push(allowed(&turn.allowed, by_command));
    parts
        .iter()
        .map(|part| part.trim_end())
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
        + "\n"
}

/// What is said in the middle of an attempt, before any messages. It may be nothing.
pub(super) fn aside(notices: &[Notice], outstanding: bool) -> String {
    let waits = "[sprag] Your last pick is still waiting for its answer, which will come as a \
                 notice. You cannot pick until then; to wait for it, end your reply.";
    let parts = notices.iter().map(notice).chain(outstanding.then(|| waits.to_owned()));
    parts.map(|part| part + "\n").collect()
}

/// `text`, and then what people have said.
pub(super) fn with_messages(text: String, messages: &[Message]) -> String {
    let said = messages.iter().map(|Message { by, text, .. }| {
        format!("[sprag] A message from {by}. Take it into account, and go on:\n{text}\n")
    });
    Some(text)
        .filter(|text| !text.is_empty())
        .into_iter()
        .chain(said)
        .collect::<Vec<_>>()
        .join("\n")
}

fn notice(Notice { event, receipt }: &Notice) -> String {
    let answer =
        receipt.answer.as_ref().map(|answer| format!(" Its answer: {answer}")).unwrap_or_default();
    let how = if receipt.stopped {
        "was stopped before its work had finished"
    } else {
        "has been answered"
    };
    format!("[sprag] Notice: your earlier pick `{event}` {how}.{answer}")
}

fn reason(again: Again) -> &'static str {
    match again {
        Again::Nudge => "[sprag] You stopped, but your turn is still open. Only a pick ends it.",
        Again::Restart => {
            "[sprag] An earlier attempt at this was stopped for going in circles. What it changed is \
             still in the checkout. Look at that first, and take another approach."
        }
        Again::Retry => "[sprag] The model's last reply failed. Go on from where you were.",
        Again::Resume => {
            "[sprag] You were interrupted. Look at how things stand, and go on from there."
        }
    }
}

fn allowed(events: &[String], by_command: bool) -> String {
    let names: Vec<_> = events
        .iter()
        .map(|event| if by_command { event.clone() } else { tool_name(event) })
        .collect();
    let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let how = if by_command {
        "with `sprag pick EVENT -d NAME=VALUE`"
    } else {
        "by calling the `sprag` tool of that name"
    };
    format!("[sprag] You move the workflow only by picking an event, {how}. Allowed now: {names}.")
}
