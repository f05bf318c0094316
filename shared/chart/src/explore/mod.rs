//! Exploring every way that a chart can go, to prove its rules and find its dead ends.
//!
//! The search runs SCXML's algorithm on a [`world::World`], which keeps the active states and
//! forgets nearly all data. Whatever it cannot decide goes both ways, so it sees everything that a
//! run can do, and some things that none will. Each chart is searched by itself: to the chart
//! around it, a `use` or a `for_each` is work that ends well or badly.

mod facts;
mod findings;
mod holds;
mod loops;
mod moves;
mod search;
mod select;
mod steps;
mod verdicts;
mod world;

use sprag_protocol::api::Mistake;

use self::{facts::Facts, search::Search};
use crate::{Chart, Definition, check};

/// All that `check` has to say of a definition.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What keeps it from running, broken rules included.
    pub problems: Vec<Mistake>,
    /// What is probably wrong, but may be meant.
    pub warnings: Vec<Mistake>,
    /// The rules that hold, in words.
    pub proved: Vec<String>,
}

impl Definition {
    /// Like [`check`](Self::check), with warnings and the rules that were proved.
    pub fn examine(&self) -> Report {
        let mut report = Report { problems: check::all(self), ..Report::default() };
        for (definition, chart) in self.every_chart() {
            report.warnings.extend(check::scripts(chart));
            let facts = Facts::of(definition, chart);
            let search = Search::run(&facts);
            search.judge_rules(&mut report);
            report.warnings.extend(search.findings(&definition.root().limits.run));
        }
        for list in [&mut report.problems, &mut report.warnings] {
            list.sort();
            list.dedup();
        }
        let mut seen = std::collections::HashSet::new();
        report.proved.retain(|rule| seen.insert(rule.clone()));
        report
    }

    /// What keeps it from running. Only a chart that has rules is searched.
    pub(crate) fn problems(&self) -> Vec<Mistake> {
        let mut report = Report { problems: check::all(self), ..Report::default() };
        for (definition, chart) in
            self.every_chart().into_iter().filter(|(_, one)| !one.rules.is_empty())
        {
            Search::run(&Facts::of(definition, chart)).judge_rules(&mut report);
        }
        report.problems
    }

    fn every_chart(&self) -> Vec<(&Self, &Chart)> {
        let own = self.charts.iter().map(|chart| (self, chart));
        own.chain(self.children.iter().flat_map(Self::every_chart)).collect()
    }
}
