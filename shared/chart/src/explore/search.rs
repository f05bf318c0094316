//! The graph of a chart's worlds, in order of how few events lead to each.

use std::collections::{BTreeSet, VecDeque};

use indexmap::IndexSet;

use super::{
    facts::Facts,
    moves::Moves,
    world::{Cause, Move, Phase, World},
};
use crate::{Invoke, StateId};

/// In steps of work and not in time, so that every machine gives the same verdict.
const BUDGET: usize = 6_000_000;
const COST_OF_A_MOVE: usize = 12;
const LONGEST_TRACE: usize = 40;

pub(super) struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, amount: usize) {
        self.0 = self.0.saturating_sub(amount);
    }

    /// Pays for a copy of `world`, and says whether anything is left.
    pub fn afford(&mut self, world: &World) -> bool {
        let recorded: usize = world.history.iter().map(|(_, states)| 1 + states.len()).sum();
        let parts = world.active.len() + world.marks.len() + world.queue.len() + world.known.len();
        self.spend(COST_OF_A_MOVE + parts + recorded);
        self.0 > 0
    }
}

#[derive(Clone, Copy)]
pub(super) struct Edge<'d> {
    pub from: usize,
    pub to: usize,
    pub cause: Cause<'d>,
    pub mishap: bool,
    pub bounded: bool,
    pub spender: Option<StateId>,
}

pub(super) struct Search<'d, 'f> {
    pub facts: &'f Facts<'d>,
    pub worlds: IndexSet<World<'d>>,
    /// The worlds that were looked into, nearest first.
    pub order: Vec<usize>,
    /// By world.
    pub edges: Vec<Vec<Edge<'d>>>,
    /// By world: how many events lead to it, and the last edge of that way.
    ways: Vec<(usize, Option<Edge<'d>>)>,
    pub taken: BTreeSet<(StateId, usize)>,
    /// A bit for each rule whose event can happen.
    pub met: u64,
    pub complete: bool,
}

impl<'d, 'f> Search<'d, 'f> {
    pub fn run(facts: &'f Facts<'d>) -> Self {
        let first = Move::start(facts);
        let mut search = Self {
            facts,
            worlds: IndexSet::from([first.world]),
            order: Vec::new(),
            edges: vec![Vec::new()],
            ways: vec![(0, None)],
            taken: BTreeSet::new(),
            met: first.met,
            complete: false,
        };
        let (mut budget, mut waiting) = (Budget(BUDGET), VecDeque::from([(0, 0)]));
        while let Some((from, distance)) = waiting.pop_front().filter(|_| budget.0 > 0) {
            if distance > search.ways[from].0 {
                continue;
            }
            search.order.push(from);
            let world = &search.worlds[from];
            for next in (Moves { facts, world, budget: &mut budget, found: Vec::new() }).all() {
                let edge = search.add(from, next);
                let own = edge.cause == Cause::Own;
                let further = distance + usize::from(!own);
                if further < search.ways[edge.to].0 {
                    search.ways[edge.to] = (further, Some(edge));
                    if own {
                        waiting.push_front((edge.to, further))
                    } else {
                        waiting.push_back((edge.to, further))
                    }
                }
            }
        }
        search.complete = budget.0 > 0;
        search
    }

    fn add(&mut self, from: usize, next: Move<'d, '_>) -> Edge<'d> {
        let Move { world, cause, bounded, spender, met, taken, .. } = next;
        let mishap = world.mishap;
        let (to, new) = self.worlds.insert_full(world);
        if new {
            self.edges.push(Vec::new());
            self.ways.push((usize::MAX, None));
        }
        self.taken.extend(taken);
        self.met |= met;
        let edge = Edge { from, to, cause, mishap, bounded, spender };
        self.edges[from].push(edge);
        edge
    }

    /// The world with the fewest events before it of those that are `wanted`.
    pub fn nearest(&self, wanted: impl Fn(usize, &World) -> bool) -> Option<usize> {
        let found = self.worlds.iter().enumerate().filter(|(index, world)| wanted(*index, world));
        found.map(|(index, _)| index).min_by_key(|index| self.ways[*index].0)
    }

    /// The shortest way to a world, as lines to put under a message.
    pub fn trace(&self, world: usize) -> String {
        let back = std::iter::successors(self.ways[world].1, |edge| self.ways[edge.from].1);
        let mut edges: Vec<_> = back.collect();
        edges.reverse();
        self.narrate(Some("the run starts"), 0, &edges)
    }

    /// A line for each event in `edges`, with where the chart is once it has been handled.
    pub fn narrate(&self, opening: Option<&str>, start: usize, edges: &[Edge]) -> String {
        let mut events = Vec::from_iter(opening.map(|words| (words.to_owned(), start)));
        for edge in edges {
            match events.last_mut().filter(|_| edge.cause == Cause::Own) {
                Some((_, after)) => *after = edge.to,
                None => events.push((self.describe(edge.cause), edge.to)),
            }
        }
        let line = |(what, after): &(String, usize)| {
            format!("\n    {what} -> {}", self.whereabouts(*after))
        };
        let mut lines: Vec<_> = events.iter().map(line).collect();
        if lines.len() > LONGEST_TRACE {
            let middle = LONGEST_TRACE / 2..lines.len() - LONGEST_TRACE / 2;
            let gap = format!("\n    ... {} more ...", middle.len());
            lines.splice(middle, [gap]);
        }
        lines.concat()
    }

    pub fn whereabouts(&self, world: usize) -> String {
        let chart = self.facts.chart;
        let leaves = self.worlds[world].leaves(chart, StateId::ROOT).into_iter();
        let name =
            |id: StateId| if id == StateId::ROOT { chart.name.as_str() } else { &chart[id].path };
        leaves.map(name).collect::<Vec<_>>().join(", ")
    }

    fn describe(&self, cause: Cause) -> String {
        let chart = self.facts.chart;
        match cause {
            Cause::Own => "the chart goes on".to_owned(),
            Cause::Sent(id, event) => match &chart[id].invoke {
                Some(Invoke::Agent { name, .. }) => format!("agent `{name}` picks `{event}`"),
                _ => format!("{} is answered `{event}`", chart[id].label()),
            },
            Cause::Output(id) => format!("{} is done", chart[id].label()),
            Cause::Timeout(id) => format!("{} runs out of time", chart[id].label()),
            Cause::Error(id) => format!("{} fails", chart[id].label()),
            Cause::Timer(id, delay) => {
                let length = humantime::format_duration(chart[id].delays[delay]);
                format!("{length} pass in {}", chart[id].label())
            }
            Cause::Fault(id) => format!("the agent in {} gives out", chart[id].label()),
            Cause::Lost => "the workspace is lost".to_owned(),
        }
    }

    pub fn is_stable(&self, world: usize) -> bool {
        self.worlds[world].phase == Phase::Stable
    }

    /// By world, where the edges that `count` come from.
    pub fn sources(&self, count: impl Fn(&Edge) -> bool) -> Vec<Vec<usize>> {
        let mut sources = vec![Vec::new(); self.worlds.len()];
        for edge in self.edges.iter().flatten().filter(|edge| count(edge)) {
            sources[edge.to].push(edge.from);
        }
        sources
    }
}
