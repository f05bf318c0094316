//! Whether each of the author's rules holds.

use super::{Report, search::Search};
use crate::rule::Claim;

impl Search<'_, '_> {
    /// A search that was cut short can break a rule, and can prove none.
    pub fn judge_rules(&self, report: &mut Report) {
        for (index, rule) in self.facts.chart.rules.iter().enumerate() {
            let (bit, text) = (1 << index, &rule.text);
            let breach = match &rule.claim {
                Claim::BoundedLoops => self.loops().into_iter().next().map(|(_, trace)| trace),
                _ => {
                    self.nearest(|_, world| world.broken & bit != 0).map(|world| self.trace(world))
                }
            };
            match (breach, &rule.claim) {
                (Some(trace), _) => {
                    report
                        .problems
                        .push(rule.at.mistake(format!("this rule is broken: {text}{trace}")));
                }
                _ if !self.complete => report.warnings.push(rule.at.mistake(format!(
                    "this rule is not proved, since the search was cut short: {text}"
                ))),
                // It holds only because nothing gets that far, which is not what its author meant.
                (None, Claim::Entry { event, at, .. }) if self.met & bit == 0 => {
                    let there = self.nearest(|_, world| world.active.contains(at));
                    let trace = there.map(|world| self.trace(world)).unwrap_or_default();
                    let (event, at) =
                        (event.as_deref().unwrap_or("done"), self.facts.chart[*at].label());
                    let message = format!(
                        "this rule rests on `{event}` at {at}, which can never happen{trace}"
                    );
                    report.problems.push(rule.at.mistake(message));
                }
                _ => report.proved.push(text.clone()),
            }
        }
    }
}
