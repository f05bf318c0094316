//! Asking at a gate, line by line.

use sprag_protocol::{
    Object, RunId,
    api::{self, GateAnswer},
};

use super::next;
use crate::{
    answer,
    deployment::{Deployment, status_of},
    look,
    run::ask_for_fields,
    terminal,
};

/// A longer diff is shown only on request, so that it does not push the question off the screen.
const DIFF_LINES_SHOWN: usize = 60;

/// Who answers the gates of a run that is followed.
pub enum Answerer {
    /// Somebody else: the commands for it are printed.
    Elsewhere,
    Terminal,
    /// These events and their data, last first.
    Script(Vec<(&'static str, Object)>),
}

impl Answerer {
    pub fn of_this_terminal() -> Self {
        if terminal::is_attended() { Self::Terminal } else { Self::Elsewhere }
    }

    /// Shows a gate, and has it answered if that is done here.
    pub(super) async fn attend(
        &mut self,
        deployment: &Deployment,
        run: &api::Run,
        gate: &api::Gate,
    ) -> anyhow::Result<()> {
        tell!("\n{}", look::describe_gate(gate));
        if matches!(self, Self::Elsewhere) || gate.accepts.is_empty() {
            tell!("{}", look::how_to_answer(deployment, run.id, gate));
            return Ok(());
        }
        // A question in mid-turn is not about the commit, so there the diff is only on offer.
        let diff = diff_at(deployment, run.id, gate).await?;
        if let Some(diff) = diff.as_ref().filter(|_| run.turns.is_empty()) {
            tell!(
                "\n{}\n",
                diff.trim_end().lines().take(DIFF_LINES_SHOWN).collect::<Vec<_>>().join("\n")
            );
            if let more @ 1.. = diff.trim_end().lines().count().saturating_sub(DIFF_LINES_SHOWN) {
                tell!("({more} more lines; `diff` shows them all)");
            }
        }
        if let Self::Script(script) = self {
            let (event, data) =
                script.pop().ok_or_else(|| anyhow::anyhow!("the script has no answer left"))?;
            return answer::send(
                deployment,
                run.id,
                gate,
                &GateAnswer { visit: gate.visit, event: event.to_owned(), data },
            )
            .await
            .map(drop);
        }
        terminal::discard_typing();
        loop {
            let answer = tokio::select! {
                answer = ask(gate, diff.as_deref()) => answer?,
                later = closed(deployment, run, gate.visit) => return later.map(|_| tell!("\nThe gate has moved on.")),
            };
            let Some(answer) = answer else { return Ok(()) };
            match answer::send(deployment, run.id, gate, &answer).await {
                Err(error) if matches!(status_of(&error), Some(409 | 422)) => {
                    tell!("Refused: {error}")
                }
                result => return result.map(drop),
            }
        }
    }
}

/// The diff of exactly the commit that `gate` shows, if anything has been committed.
pub(super) async fn diff_at(
    deployment: &Deployment,
    run: RunId,
    gate: &api::Gate,
) -> anyhow::Result<Option<String>> {
    if gate.commit.is_none() {
        return Ok(None);
    }
    match look::read_diff(deployment, &run.to_string(), Some(&gate.id)).await {
        Ok(diff) => Ok((Some(&diff.commit) == gate.commit.as_ref()).then_some(diff.text)),
        Err(error) if status_of(&error) == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn closed(deployment: &Deployment, run: &api::Run, visit: u64) -> anyhow::Result<api::Run> {
    let mut run = run.clone();
    while run.gates.iter().any(|gate| gate.visit == visit) {
        run = next(deployment, run.id, run.seq).await?;
    }
    Ok(run)
}

/// There is no default, so that a stray Enter approves nothing. None leaves the gate open.
async fn ask(gate: &api::Gate, diff: Option<&str>) -> anyhow::Result<Option<GateAnswer>> {
    let events = look::events(gate);
    let others =
        diff.map(|_| "diff").into_iter().chain(["later"]).filter(|word| !events.contains(word));
    let choices: Vec<&str> = events.iter().copied().chain(others).collect();
    loop {
        let typed = terminal::ask(&format!("Answer ({})", choices.join(", ")), None).await?;
        let chosen = complete(&typed, &choices);
        match (gate.accepts.iter().find(|one| one.event == chosen), chosen) {
            (Some(api::Event { event, schema, .. }), _) => {
                let mut data = Object::new();
                ask_for_fields(schema, &mut data, true).await?;
                return Ok(Some(GateAnswer { visit: gate.visit, event: event.clone(), data }));
            }
            (None, "diff") if let Some(diff) = diff => tell!("{diff}"),
            (None, "later") => return Ok(None),
            (None, _) => tell!("{}", sprag_chart::unknown("answer", chosen, &choices)),
        }
    }
}

/// The one choice that starts with `typed`; else `typed`.
pub(super) fn complete<'a>(typed: &'a str, choices: &[&'a str]) -> &'a str {
    let begun: Vec<_> = choices.iter().filter(|choice| choice.starts_with(typed)).collect();
    if let [only] = begun[..] { only } else { typed }
}
