//! What a run may spend.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use sprag_chart::{Definition, Invoke};
use sprag_protocol::{api, is_default, usage::Limits};

use crate::{Effect, Performed, Refusal, Run, job::Job, outbox::Lane, step::Stepper};

const DOLLARS: f64 = 20.0;
const TOKENS: u64 = 50_000_000;
const TURNS: u64 = 100;
const DOLLARS_PER_DAY: f64 = 200.0;
/// The day's total is brought up to date each time that a run has spent this share of its limit.
const TALLY_EVERY: f64 = 1.0 / 500.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    /// What people have put in place of the workflow's limits.
    #[serde(skip_serializing_if = "is_default")]
    raised: Limits,
    pub turns: u64,
    /// The dollars that have been added to some day's total.
    #[serde(skip_serializing_if = "is_default")]
    tallied: f64,
    /// The total that was last heard of.
    #[serde(skip_serializing_if = "Option::is_none")]
    day: Option<(NaiveDate, f64)>,
}

impl Run {
    /// The workflow whose day it counts towards, and that day's limit.
    pub fn account<'a>(&'a self, definition: &'a Definition) -> (&'a str, f64) {
        let (own, parent) = (definition.root(), self.terms.parent.as_ref());
        let limit = parent.map(|parent| parent.dollars_per_day).or(own.limits.dollars_per_day);
        let name = parent.map_or(&own.name, |parent| &parent.account);
        (name, self.budget.raised.dollars_per_day.or(limit).unwrap_or(DOLLARS_PER_DAY))
    }

    /// The dollars that have been added to a day's total, and those that it has spent.
    pub fn untallied(&self) -> (f64, f64) {
        (self.budget.tallied, self.usage().dollars)
    }
}

impl Stepper<'_> {
    /// The limit that the run has reached, in words that say how to raise it.
    fn limit_reached(&self) -> Option<String> {
        let (run, own) = (&*self.run, self.definition.root().limits.run);
        let (Budget { raised, turns, day, .. }, usage) = (&run.budget, run.usage());
        let today =
            day.filter(|(day, _)| *day == self.now.date_naive()).map_or(0.0, |(_, total)| total);
        let limits = [
            ("dollars", usage.dollars, raised.dollars.or(own.dollars).unwrap_or(DOLLARS)),
            ("tokens", usage.tokens as f64, raised.tokens.or(own.tokens).unwrap_or(TOKENS) as f64),
            (
                "turns",
                turns.saturating_sub(1) as f64,
                raised.turns.or(own.turns).unwrap_or(TURNS) as f64,
            ),
            ("dollars_per_day", today, run.account(self.definition).1),
        ];
        let (name, used, limit) = limits.into_iter().find(|(_, used, limit)| used >= limit)?;
        Some(format!(
            "it has reached its limit of {limit} {}; go on with `--limit {name}={}`",
            name.replace('_', " "),
            (used * 2.0).ceil()
        ))
    }

    /// A run with no agent at work is spending nothing, so it is paused only when one is.
    pub fn enforce_limits(&mut self) {
        let attended = |job: &Job| {
            matches!(self.run.arguments(self.definition, job.id).0, Invoke::Interactive { .. })
        };
        let working =
            self.run.ordered_turns().next().is_some() || self.run.jobs.iter().any(attended);
        if let Some(reason) = working.then(|| self.limit_reached()).flatten() {
            self.pause(reason);
        }
        let (tallied, spent) = self.run.untallied();
        let stale = self.run.budget.day.is_none_or(|(day, _)| day != self.now.date_naive());
        let enough = || spent - tallied >= self.run.account(self.definition).1 * TALLY_EVERY;
        if spent > tallied
            && (stale || !working || enough())
            && self.run.outbox.count(Lane::Tally) == 0
        {
            self.run.outbox.add(Effect::Tally, self.now);
        }
    }

    /// The output is what the run had spent when it was tallied, and the day's total.
    pub fn tallied(&mut self, outcome: &Performed) -> Result<(), Refusal> {
        if let Performed::Output(output) = outcome {
            let (tallied, day, total) = self.known.values.decode(output)?;
            (self.run.budget.tallied, self.run.budget.day) = (tallied, Some((day, total)));
        }
        Ok(())
    }

    pub fn resume(&mut self, api::Resume { limits }: &api::Resume) -> Result<(), Refusal> {
        if !self.run.is_active() {
            return Err(self.run.already_ended());
        }
        let raised = &mut self.run.budget.raised;
        *raised = Limits {
            dollars: limits.dollars.or(raised.dollars),
            tokens: limits.tokens.or(raised.tokens),
            turns: limits.turns.or(raised.turns),
            dollars_per_day: limits.dollars_per_day.or(raised.dollars_per_day),
        };
        match self.run.paused.take().and_then(|_| self.limit_reached()) {
            Some(reason) => Err(Refusal::Conflict(reason)),
            None => Ok(()),
        }
    }
}
