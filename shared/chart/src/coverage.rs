//! Which transitions have been taken.

use std::collections::BTreeSet;

use sprag_protocol::api::Mistake;

use crate::{Chart, ChartId, Definition, StateId, chart::Transition};

/// The transitions that some runs of one workflow have taken.
#[derive(Clone, Debug, Default)]
pub struct Coverage(BTreeSet<(usize, StateId, usize)>);

impl Coverage {
    pub(crate) fn note(&mut self, id: ChartId, chart: &Chart, transition: &Transition) {
        self.0.insert((id.0, transition.source, transition.index(chart)));
    }

    /// Adds another's.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// How many have been taken.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Where each of the rest is written, with what it is in words.
    pub fn missed(&self, definition: &Definition) -> Vec<Mistake> {
        let mut missed = Vec::new();
        for (number, chart) in definition.charts.iter().enumerate() {
            for (id, state) in chart.all() {
                let all = state.transitions.iter().enumerate();
                for (_, one) in all.filter(|(index, _)| !self.0.contains(&(number, id, *index))) {
                    let targets =
                        one.targets.iter().map(|to| format!(" -> {}", chart[*to].label()));
                    let (cause, targets) = (one.cause(chart), targets.collect::<String>());
                    missed.push(one.at.mistake(format!("`{cause}` at {}{targets}", state.label())));
                }
            }
        }
        missed
    }
}
