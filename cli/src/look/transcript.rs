//! Transcript events in words, and `logs`.

use sprag_client::Call;
use sprag_protocol::{
    RunId,
    api::Page,
    steer::{Intervention, Outcome},
    transcript::{Body, Event, Progress, Role, Stop},
};

use crate::{
    deployment::Deployment,
    follow::updates::{Update, Updates},
    print::{self, brief, plain},
};

/// How much of a prompt or a tool's result is shown to somebody who follows a run.
const FEW_LINES: usize = 4;

/// What a line is, for a view that has colours.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Usual,
    Person,
    Call,
    Quiet,
    Bad,
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Queued => "queued",
        Outcome::Applied => "applied",
        Outcome::Unsupported => "unsupported",
        Outcome::TooLate => "too late",
    }
}

/// An event's lines. Each starts with a mark that says who speaks, so that no agent's text can pass
/// for a person's or for sprag's. Unless `whole`, what is long or routine is left out.
pub fn lines(event: &Event, whole: bool) -> (Tone, Vec<String>) {
    let few = if whole { usize::MAX } else { FEW_LINES };
    let agent = format!("{}: ", event.source.agent.as_deref().unwrap_or("agent"));
    let (tone, mark, text, most) = match &event.body {
        Body::Message { text, by: Some(by) } => {
            (Tone::Person, format!("{by}> "), text.clone(), usize::MAX)
        }
        Body::Message { text, .. } | Body::Delta { text } => match event.role {
            Role::User => (Tone::Person, "> ".into(), text.clone(), few),
            Role::Assistant => (Tone::Usual, agent, text.trim().to_owned(), usize::MAX),
            Role::Tool | Role::System => (Tone::Usual, "| ".into(), text.clone(), usize::MAX),
        },
        Body::ToolCall { name, input, .. } => {
            let input = Some(input).filter(|input| !input.is_null()).map(plain).unwrap_or_default();
            let text = format!("{name} {input}");
            (Tone::Call, "-> ".into(), if whole { text } else { brief(&text, 300) }, few)
        }
        Body::ToolResult { output, failed: true, .. } => {
            (Tone::Bad, "<- ".into(), format!("failed: {output}"), few)
        }
        Body::ToolResult { output, .. } => (Tone::Quiet, "<- ".into(), output.clone(), few),
        Body::Progress(Progress::Thinking { text }) => {
            (Tone::Quiet, "~ ".into(), text.clone(), usize::MAX)
        }
        Body::Progress(Progress::Note { text }) => (Tone::Quiet, "# ".into(), text.clone(), few),
        Body::Stop { reason, detail } => {
            let bad = matches!(reason, Stop::Error | Stop::Limit);
            let reason = plain(&serde_json::json!(reason)).replace('_', " ");
            let detail = if detail.is_empty() { String::new() } else { format!(": {detail}") };
            let text =
                if bad || whole { format!("stopped ({reason}){detail}") } else { String::new() };
            (if bad { Tone::Bad } else { Tone::Quiet }, "# ".into(), text, few)
        }
        Body::Intervention { by, action, text, outcome: came, .. } => {
            let did = Intervention::words(*action);
            let said = if text.is_empty() { String::new() } else { format!(": {text}") };
            (Tone::Person, "! ".into(), format!("{by}{did} ({}){said}", outcome(*came)), few)
        }
        Body::Progress(Progress::Usage { .. }) | Body::Raw { .. } => {
            return (Tone::Quiet, Vec::new());
        }
    };
    // Saying that there is one more line would take that line.
    let most = if text.lines().count().saturating_sub(1) == most { usize::MAX } else { most };
    let marked = |line| format!("{mark}{line}").trim_end().to_owned();
    let mut lines: Vec<_> = text.lines().take(most).map(marked).collect();
    if let more @ 1.. = text.lines().count() - lines.len() {
        lines.push(format!("{mark}({more} more lines)"));
    }
    (tone, lines)
}

/// Its lines, each after the path of its state.
pub fn prefixed(event: &Event, whole: bool) -> impl Iterator<Item = String> {
    let prefix = print::prefix(event.source.state.as_deref().unwrap_or_default());
    lines(event, whole).1.into_iter().map(move |line| format!("{prefix} {line}"))
}

/// The last `most` events before the one numbered `before`, or of all.
pub async fn tail(
    deployment: &Deployment,
    run: RunId,
    mut before: Option<u64>,
    most: usize,
) -> anyhow::Result<Vec<Event>> {
    let mut events = Vec::new();
    loop {
        let from = before.map_or("tail=true".to_owned(), |seq| format!("before={seq}"));
        let path = format!("/v1/runs/{run}/transcript?{from}&limit={}", most - events.len());
        let page: Page<Event> = deployment.send(Call::get(path)).await?;
        events.splice(..0, page.items);
        before = events.first().map(|event| event.seq);
        if page.next.is_none() || events.len() >= most {
            return Ok(events);
        }
    }
}

pub async fn logs(
    deployment: &Deployment,
    run: &str,
    last: Option<usize>,
    follow: bool,
    json: bool,
) -> anyhow::Result<()> {
    let (run, mut cursor) = (deployment.run(run).await?, 0);
    let show = |events: &[Event]| {
        for event in events {
            match json {
                true => print::json(event),
                false => prefixed(event, true).for_each(|line| say!("{line}")),
            }
        }
    };
    match last {
        Some(most) => {
            let events = tail(deployment, run.id, None, most.max(1)).await?;
            show(&events[..most.min(events.len())]);
            cursor = events.last().map_or(0, |event| event.seq);
        }
        None => loop {
            let path = format!("/v1/runs/{}/transcript?after={cursor}&limit=2000", run.id);
            let page: Page<Event> = deployment.send(Call::get(path)).await?;
            show(&page.items);
            cursor = page.items.last().map_or(cursor, |event| event.seq);
            if page.next.is_none() {
                break;
            }
        },
    }
    if !follow {
        if cursor == 0 {
            tell!("No agent or command of this run has said anything.");
        }
        return Ok(());
    }
    let mut updates = Updates::after(deployment, run.id, u64::MAX, cursor);
    loop {
        match updates.next().await? {
            Update::Moved(run, _, events) => {
                show(&events);
                if run.status.is_over() && run.workspaces.iter().all(|workspace| !workspace.awake) {
                    return Ok(());
                }
            }
            Update::Stored(events) => show(&events),
            Update::Trouble(why) => tell!("{why}"),
            Update::Live(_) => {}
        }
    }
}
