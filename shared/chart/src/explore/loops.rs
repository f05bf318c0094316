//! Cycles that spend, with no person and no count on them.

use std::collections::{HashMap, VecDeque};

use super::{
    search::{Edge, Search},
    world::Cause,
};
use crate::{Invoke, StateId};

const MOST_LOOPS: usize = 5;

impl<'d> Search<'d, '_> {
    /// For each, a state that spends in it, and the way there and round.
    pub fn loops(&self) -> Vec<(StateId, String)> {
        let component = self.components();
        let (mut found, mut told) = (Vec::<(StateId, String)>::new(), Vec::new());
        for edge in self.order.iter().flat_map(|world| self.free(*world)) {
            let Some(spender) = edge.spender else { continue };
            let own = component[edge.from];
            let new = !told.contains(&own) && found.iter().all(|(other, _)| *other != spender);
            if own == component[edge.to] && new && found.len() < MOST_LOOPS {
                let mut cycle = self.way(edge.to, edge.from);
                cycle.push(*edge);
                let first = cycle.iter().position(|edge| edge.cause != Cause::Own).unwrap_or(0);
                cycle.rotate_left(first);
                let (there, round) = (self.trace(cycle[0].from), self.narrate(None, 0, &cycle));
                found.push((spender, format!("{there}\n  and then, again and again:{round}")));
                told.push(own);
            }
        }
        found
    }

    fn free(&self, world: usize) -> impl Iterator<Item = &Edge<'d>> {
        self.edges[world].iter().filter(|edge| self.is_free(edge))
    }

    /// An answer is a person's unless GitHub can send it for something that no person wrote.
    fn is_free(&self, edge: &Edge) -> bool {
        let Cause::Sent(sender, event) = edge.cause else { return !edge.bounded };
        let by_hand = |signal: &str| signal.starts_with("review.") || signal == "comment";
        !edge.bounded
            && match &self.facts.chart[sender].invoke {
                Some(Invoke::Gate { github, .. }) => {
                    github.iter().any(|one| one.event == event && !by_hand(&one.signal))
                }
                _ => true,
            }
    }

    /// By world, its strongly connected component among the free edges, by Kosaraju's algorithm.
    fn components(&self) -> Vec<Option<usize>> {
        let (mut seen, mut finished) = (vec![false; self.worlds.len()], Vec::new());
        for root in 0..self.worlds.len() {
            let mut stack = vec![(root, false)];
            while let Some((world, done)) = stack.pop() {
                if done {
                    finished.push(world);
                } else if !std::mem::replace(&mut seen[world], true) {
                    stack.push((world, true));
                    stack.extend(self.free(world).map(|edge| (edge.to, false)));
                }
            }
        }
        let (sources, mut component) =
            (self.sources(|edge| self.is_free(edge)), vec![None; seen.len()]);
        for root in finished.into_iter().rev() {
            let mut stack = vec![root];
            while let Some(world) = stack.pop() {
                if component[world].is_none() {
                    component[world] = Some(root);
                    stack.extend(&sources[world]);
                }
            }
        }
        component
    }

    /// The fewest free edges from one world to another in its component.
    fn way(&self, from: usize, to: usize) -> Vec<Edge<'d>> {
        let (mut came, mut waiting) = (HashMap::from([(from, None)]), VecDeque::from([from]));
        while let Some(world) = waiting.pop_front().filter(|_| !came.contains_key(&to)) {
            for edge in self.free(world) {
                came.entry(edge.to).or_insert_with(|| {
                    waiting.push_back(edge.to);
                    Some(*edge)
                });
            }
        }
        let mut way: Vec<_> = std::iter::successors(came[&to], |edge| came[&edge.from]).collect();
        way.reverse();
        way
    }
}
