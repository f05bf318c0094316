//! When each state or step started and how it ended, read off a run's history.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_protocol::{
    Time,
    api::{self, Status},
    is_default,
    usage::Usage,
};

use crate::print::{self, plain};

#[derive(Clone, Debug, Serialize)]
pub struct Lifecycle {
    #[serde(flatten)]
    pub change: Change,
    pub state: String,
    /// The step of the run that it happened in.
    pub step: u64,
    pub at: Time,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    Start,
    /// These states below it now run side by side.
    Parallel {
        branches: Vec<String>,
    },
    /// A retried run took its earlier result.
    Cached,
    Complete(Totals),
    Failed {
        reason: String,
        #[serde(flatten)]
        totals: Totals,
    },
    Cancelled(Totals),
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Totals {
    pub ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
}

struct Open {
    state: String,
    since: Time,
    usage: Usage,
}

#[derive(Default)]
pub struct Tracker {
    /// The active states, each after those above it.
    open: Vec<Open>,
    leaves: Vec<String>,
    /// Each sandbox counts from its own start.
    spent: HashMap<String, Usage>,
    last: (u64, Time),
    /// The last step that did more than keep the books, which is the one that a run ends in.
    eventful: (u64, Time),
}

/// Whether `inner` is strictly below `outer`. The root's path is empty.
pub fn is_below(inner: &str, outer: &str) -> bool {
    match inner.strip_prefix(outer) {
        Some(rest) if outer.is_empty() => !rest.is_empty(),
        rest => rest.is_some_and(|rest| rest.starts_with('.')),
    }
}

pub fn is_within(inner: &str, outer: &str) -> bool {
    inner == outer || is_below(inner, outer)
}

pub fn parent(state: &str) -> &str {
    state.rsplit_once('.').map_or("", |(parent, _)| parent)
}

impl Tracker {
    /// What an active state has used so far.
    pub fn usage(&self, state: &str) -> Usage {
        self.open.iter().find(|open| open.state == state).map(|open| open.usage).unwrap_or_default()
    }

    pub fn step(&mut self, step: &api::Step) -> Vec<Lifecycle> {
        let report = &step.input["report"];
        self.last = (step.seq, step.at);
        self.spend(report);
        let told = |kind: &'static str| {
            let items = step.feed.iter().filter(move |item| item["type"] == kind);
            items.filter_map(|item| Some((item["state"].as_str()?, item)))
        };
        // A state that is entered again in the step that it ends in is active before and after.
        let mut again: Vec<_> = told("retry").map(|(state, _)| state.to_owned()).collect();
        let ended = [&report["news"], &step.input["work"], &step.input["child"]];
        if ended.iter().any(|one| one.get("output").is_some()) && self.leaves.len() == 1 {
            again.extend(self.leaves.iter().filter(|_| self.leaves == step.states).cloned());
        }
        let retried = step.input.get("retry").is_some();
        again.extend(retried.then(String::new));
        let stays = |state: &str| {
            step.states.iter().any(|leaf| is_within(leaf, state))
                && !again.iter().any(|outer| is_within(state, outer))
        };
        let mut events = Vec::new();
        let mut failed: Vec<(String, String)> = Vec::new();
        let left: Vec<_> = self.open.extract_if(.., |open| !stays(&open.state)).collect();
        for open in left.iter().rev() {
            let named = told("error").chain(told("retry")).find(|(state, _)| *state == open.state);
            let inner = failed.iter().find(|(state, _)| is_below(state, &open.state));
            let reason = match (named, inner) {
                (Some((_, item)), _) => {
                    Some(item["reason"].as_str().unwrap_or("it is tried again").to_owned())
                }
                (_, Some((_, reason))) => Some(reason.clone()),
                _ if let Some(reason) = blamed(step, &open.state) => Some(reason.to_owned()),
                _ if retried => Some("the run failed here".to_owned()),
                _ => failure(step).filter(|_| self.leaves.contains(&open.state)),
            };
            failed.extend(reason.clone().map(|reason| (open.state.clone(), reason)));
            events.push(self.end(open, reason, step.input["cancel"].is_object()));
        }
        events.extend(told("cached").map(|(state, _)| self.event(state, Change::Cached)));
        let before = self.open.len();
        for leaf in &step.states {
            let ends = leaf.match_indices('.').map(|(end, _)| end).chain([leaf.len()]);
            for state in ends.map(|end| &leaf[..end]) {
                if self.open.iter().all(|open| open.state != state) {
                    let usage = Usage::default();
                    self.open.push(Open { state: state.to_owned(), since: step.at, usage });
                    events.push(self.event(state, Change::Start));
                }
            }
        }
        let mut forks: Vec<_> =
            self.open[before..].iter().map(|open| parent(&open.state)).collect();
        forks.sort_unstable();
        forks.dedup();
        for fork in forks {
            let states = self.open.iter().map(|open| open.state.clone());
            let branches: Vec<_> = states.filter(|state| parent(state) == fork).collect();
            if branches.len() > 1 {
                events.push(self.event(fork, Change::Parallel { branches }));
            }
        }
        if !events.is_empty() || !step.feed.is_empty() || step.input["cancel"].is_object() {
            self.eventful = self.last;
        }
        self.leaves.clone_from(&step.states);
        events
    }

    /// Takes in the steps that led to `run`. The states that a run ends in end with it.
    pub fn follow(&mut self, run: &api::Run, steps: &[api::Step]) -> Vec<Lifecycle> {
        // What comes after the end only tidies up, and must not start those states again.
        let ended = self.open.is_empty() && !self.leaves.is_empty() && run.status.is_over();
        let fresh = steps.iter().skip_while(|step| ended && step.input.get("retry").is_none());
        let mut events: Vec<_> = fresh.flat_map(|step| self.step(step)).collect();
        if run.status.is_over() {
            self.last = self.eventful;
            for open in std::mem::take(&mut self.open).iter().rev() {
                events.push(self.end(open, run.error.clone(), run.status == Status::Cancelled));
            }
        }
        events
    }

    /// A sandbox does not say which of its agents spent, so parallel branches leave it to the state above.
    fn spend(&mut self, report: &Value) {
        let Ok(total) = Usage::deserialize(&report["news"]["spent"]) else { return };
        let before = self.spent.insert(report["sandbox"].to_string(), total);
        let before = before.filter(|before| before.tokens <= total.tokens).unwrap_or_default();
        let more = Usage {
            tokens: total.tokens - before.tokens,
            dollars: (total.dollars - before.dollars).max(0.0),
            unpriced_tokens: total.unpriced_tokens.saturating_sub(before.unpriced_tokens),
        };
        for open in &mut self.open {
            if self.leaves.iter().all(|leaf| is_within(leaf, &open.state)) {
                open.usage = open.usage + more;
            }
        }
    }

    fn end(&self, open: &Open, reason: Option<String>, cancelled: bool) -> Lifecycle {
        let ms = (self.last.1 - open.since).num_milliseconds().max(0) as u64;
        let totals = Totals { ms, usage: open.usage };
        let change = match reason {
            Some(reason) => Change::Failed { reason, totals },
            None if cancelled => Change::Cancelled(totals),
            None => Change::Complete(totals),
        };
        self.event(&open.state, change)
    }

    fn event(&self, state: &str, change: Change) -> Lifecycle {
        Lifecycle { change, state: state.to_owned(), step: self.last.0, at: self.last.1 }
    }
}

/// Why a step failed its sequence. The error is told of the state that holds the sequence.
fn blamed<'a>(step: &'a api::Step, state: &str) -> Option<&'a str> {
    let (errors, start) = (
        step.feed.iter().filter(|item| item["type"] == "error"),
        format!("step `{state}` failed: "),
    );
    errors.filter_map(|item| item["reason"].as_str()).find_map(|why| why.strip_prefix(&start))
}

/// What went wrong in a step, for the leaves that it ends.
fn failure(step: &api::Step) -> Option<String> {
    let news = &step.input["report"]["news"];
    let holders = [&news["output"], &step.input["performed"]["outcome"], &step.input["work"]];
    let output = holders.into_iter().find_map(|one| one.get("output")).unwrap_or(&Value::Null);
    let fault = step
        .feed
        .iter()
        .find(|item| item["type"] == "agent.fault" || item["type"] == "workspace.lost");
    match (fault.or(news.get("error")), output["outcome"].as_str(), &output["exit_code"]) {
        (Some(told), ..) => Some(plain(&told["reason"])),
        (_, Some("exited"), code) if code != 0 => Some(format!("it exited with {code}")),
        (_, Some(bad @ ("timeout" | "killed" | "unknown" | "rejected" | "conflict")), _) => {
            Some(format!("its outcome is {bad}"))
        }
        _ => None,
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let took = |Totals { ms, usage }: &Totals| match usage.tokens {
            0 => print::duration(*ms),
            _ => format!("{}, {usage}", print::duration(*ms)),
        };
        match self {
            Self::Start => write!(f, "start"),
            Self::Parallel { branches } => write!(f, "parallel: {}", branches.join(", ")),
            Self::Cached => write!(f, "cached"),
            Self::Complete(totals) => write!(f, "complete in {}", took(totals)),
            Self::Failed { reason, totals } => write!(f, "failed after {}: {reason}", took(totals)),
            Self::Cancelled(totals) => write!(f, "cancelled after {}", took(totals)),
        }
    }
}
