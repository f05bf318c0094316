//! Following a run, and asking at its gates.

use std::{collections::HashSet, process::ExitCode, time::Duration};

use sprag_client::Call;
use sprag_protocol::{
    Object, RunId,
    api::{self, GateAnswer, Status},
};

use crate::{
    answer,
    deployment::{Deployment, status_of},
    look, print,
    run::ask_for_fields,
    terminal,
};

/// A longer diff is shown only on request, so that it does not push the question off the screen.
const DIFF_LINES_SHOWN: usize = 60;
const TIDY_WITHIN: Duration = Duration::from_secs(10);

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
}

struct Follower<'a> {
    deployment: &'a Deployment,
    run: api::Run,
    answerer: Answerer,
    /// The last step to be printed, and the states after it.
    told: (u64, Vec<String>),
    waits: Vec<String>,
    announced: HashSet<u64>,
}

pub async fn watch(deployment: &Deployment, run: &str, json: bool) -> anyhow::Result<ExitCode> {
    let run = deployment.run(run).await?;
    tell!("Run {} of {} is {}.", run.id, run.workflow, look::whereabouts(&run));
    let seq = run.seq;
    to_the_end(deployment, run, seq, Answerer::of_this_terminal(), json).await
}

/// Follows a run from step `after`, and prints its result. Succeeds only if it ends as `done`.
pub async fn to_the_end(
    deployment: &Deployment,
    run: api::Run,
    after: u64,
    answerer: Answerer,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let (id, flag) = (run.id.short(), deployment.flag());
    let way_back = format!(
        "The run goes on.\n  To follow it again: sprag watch {id}{flag}\n  To end it:          sprag cancel {id}{flag}"
    );
    let run = match follow(deployment, run, after, answerer).await {
        Ok(Some(run)) => run,
        Ok(None) => {
            tell!("\n{way_back}");
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => anyhow::bail!("{error:#}\n{way_back}"),
    };
    match &run.error {
        Some(error) => tell!("The run failed: {error}"),
        None => tell!("The run is {}.", run.status),
    }
    look::kept_work(&run).for_each(|line| tell!("{line}"));
    match run.status {
        _ if json => print::json(&run),
        Status::Done => print::json(&run.output),
        _ => {}
    }
    Ok(print::exit_code(run.status == Status::Done))
}

/// Returns the run once it has ended and its sandboxes have, or nothing after Ctrl-C.
pub async fn follow(
    deployment: &Deployment,
    run: api::Run,
    after: u64,
    answerer: Answerer,
) -> anyhow::Result<Option<api::Run>> {
    let states = if after == 0 { Vec::new() } else { run.states.clone() };
    let mut follower = Follower {
        deployment,
        run,
        answerer,
        told: (after, states),
        waits: Vec::new(),
        announced: HashSet::new(),
    };
    tokio::select! {
        result = follower.follow() => result?,
        _ = tokio::signal::ctrl_c() => return Ok(None),
    }
    Ok(Some(tidied(deployment, follower.run).await))
}

/// Waits a little for an ended run's workspaces to be removed or kept.
pub async fn tidied(deployment: &Deployment, mut run: api::Run) -> api::Run {
    let deadline = tokio::time::Instant::now() + TIDY_WITHIN;
    while run.workspaces.iter().any(|workspace| workspace.kept_until.is_none()) {
        match tokio::time::timeout_at(deadline, next(deployment, run.id, run.seq)).await {
            Ok(Ok(later)) => run = later,
            _ => break,
        }
    }
    run
}

/// The run once it has passed step `after`. A server that is restarting is waited for.
async fn next(deployment: &Deployment, id: RunId, after: u64) -> anyhow::Result<api::Run> {
    let mut warned = false;
    loop {
        match deployment
            .send::<api::Run>(Call::get(format!("/v1/runs/{id}?after={after}&wait=25")))
            .await
        {
            Ok(run) if run.seq > after => return Ok(run),
            Err(error) if !error.downcast_ref().is_some_and(sprag_client::Error::is_passing) => {
                return Err(error);
            }
            Err(error) if !std::mem::replace(&mut warned, true) => {
                tell!("Waiting for the deployment: {error}")
            }
            _ => {}
        }
    }
}

impl Follower<'_> {
    async fn follow(&mut self) -> anyhow::Result<()> {
        loop {
            self.narrate().await?;
            if self.run.status.is_over() {
                return Ok(());
            }
            self.run = match self
                .run
                .gates
                .iter()
                .find(|gate| !self.announced.contains(&gate.visit))
                .cloned()
            {
                Some(gate) => self.attend(&gate).await?,
                None => next(self.deployment, self.run.id, self.run.seq).await?,
            };
        }
    }

    async fn narrate(&mut self) -> anyhow::Result<()> {
        if self.told.0 < self.run.seq {
            let steps = look::steps(self.deployment, self.run.id, self.told.0).await?;
            for step in steps.into_iter().filter(|step| step.seq <= self.run.seq) {
                look::headline(&step)
                    .filter(|_| step.seq > 1)
                    .into_iter()
                    .chain(step.feed.iter().map(look::news))
                    .for_each(|line| tell!("   {line}"));
                if step.states != self.told.1 {
                    tell!("-> {}", step.states.join(", "));
                }
                self.told = (step.seq, step.states);
            }
        }
        let waits: Vec<_> = look::waits(&self.run).collect();
        if waits != self.waits && !waits.is_empty() {
            waits.iter().for_each(|line| tell!("{line}"));
            self.deployment.renew_environment().await;
        }
        self.waits = waits;
        Ok(())
    }

    /// Shows a gate, and has it answered if that is done here. Returns the run as it is after.
    async fn attend(&mut self, gate: &api::Gate) -> anyhow::Result<api::Run> {
        let (deployment, run) = (self.deployment, &self.run);
        self.announced.insert(gate.visit);
        tell!("\n{}", look::describe_gate(gate));
        if matches!(self.answerer, Answerer::Elsewhere) || gate.accepts.is_empty() {
            tell!("{}", look::how_to_answer(deployment, run.id, gate));
            return Ok(run.clone());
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
        if let Answerer::Script(script) = &mut self.answerer {
            let (event, data) =
                script.pop().ok_or_else(|| anyhow::anyhow!("the script has no answer left"))?;
            return answer::send(
                deployment,
                run.id,
                gate,
                &GateAnswer { visit: gate.visit, event: event.to_owned(), data },
            )
            .await;
        }
        terminal::discard_typing().await;
        loop {
            let answer = tokio::select! {
                answer = ask(gate, diff.as_deref()) => answer?,
                later = closed(deployment, run, gate.visit) => return later.inspect(|_| tell!("\nThe gate has moved on.")),
            };
            let Some(answer) = answer else { return Ok(run.clone()) };
            match answer::send(deployment, run.id, gate, &answer).await {
                Err(error) if matches!(status_of(&error), Some(409 | 422)) => {
                    tell!("Refused: {error}")
                }
                result => return result,
            }
        }
    }
}

/// The diff of exactly the commit that `gate` shows, if anything has been committed.
async fn diff_at(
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
        let begun: Vec<_> =
            choices.iter().copied().filter(|choice| choice.starts_with(&typed)).collect();
        let chosen = if let [only] = begun[..] { only } else { typed.as_str() };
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
