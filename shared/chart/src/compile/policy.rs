//! `timeout`, `retry` and `optional`.

use std::time::Duration;

use serde_json::Value;

use super::Builder;
use crate::{
    Invoke, StateId,
    chart::Site,
    convert::{self, arguments},
    outcome::{BackOff, Policy, Retry},
    yaml::Node,
};

pub(super) const KEYS: [&str; 3] = ["timeout", "retry", "optional"];

const ATTEMPTS: usize = 3;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

impl Builder<'_, '_> {
    pub fn policy(&mut self, id: StateId, node: &Node) -> Policy {
        let invokes = super::invocations::KEYS
            .iter()
            .chain(&["parallel"])
            .any(|key| node.entry(key).is_some());
        for entry in KEYS.iter().filter_map(|key| node.entry(key)).filter(|_| !invokes) {
            let hint = if entry.key == "timeout" { "; elsewhere use `after`" } else { "" };
            self.reader()
                .refuse(&entry.at, format!("`{}` goes beside an invocation{hint}", entry.key));
        }
        Policy {
            timeout: node
                .get("timeout")
                .map(|_| self.option(node, "timeout", &Site::at(id), convert::milliseconds)),
            retry: node.get("retry").map(|retry| self.retry(id, &retry.or_under("attempts"))),
            optional: self.reader().flag(node, "optional"),
        }
    }

    fn retry(&mut self, id: StateId, node: &Node) -> Retry {
        self.reader().keys(node, &["attempts", "back_off", "on"]);
        let attempts = node.get("attempts").and_then(|one| self.fixed_as(one, arguments::count)?);
        let on = node
            .get("on")
            .map(|on| on.items().iter().filter_map(|one| self.outcome(id, one)).collect());
        Retry {
            attempts: attempts.unwrap_or(ATTEMPTS).try_into().unwrap_or(u32::MAX),
            back_off: self.back_off(node.get("back_off").map(|one| one.or_under("first")).as_ref()),
            on,
        }
    }

    fn outcome(&mut self, id: StateId, node: &Node) -> Option<String> {
        let word = self.reader().text(node)?;
        if let Some(own) = self.chart[id].invoke.as_ref().and_then(Invoke::failures) {
            let known = [&["error", "timeout"], own].concat();
            if word.parse::<i64>().is_err() && !known.contains(&word) {
                self.reader().unknown(&node.at, "outcome", word, known);
            }
        }
        Some(word.to_owned())
    }

    fn back_off(&mut self, node: Option<&Node>) -> BackOff {
        if let Some(node) = node {
            self.reader().keys(node, &["first", "factor", "max"]);
        }
        let mut length =
            |key| self.fixed_as(node?.get(key)?, convert::milliseconds)?.map(Duration::from_millis);
        let first = length("first").unwrap_or(FIRST_WAIT);
        let max = length("max").unwrap_or(LONGEST_WAIT.max(first));
        let at_least_one = |value: Value| {
            value
                .as_f64()
                .filter(|factor| *factor >= 1.0)
                .ok_or("`factor` is a number from 1 up".to_owned())
        };
        let factor = node.and_then(|node| self.fixed_as(node.get("factor")?, at_least_one));
        BackOff { first, factor: factor.unwrap_or(2.0), max }
    }
}
