//! `limits`.

use super::Builder;
use crate::yaml::Node;

const KEYS: [&str; 5] = ["dollars", "tokens", "turns", "dollars_per_day", "concurrent_runs"];

/// One item names every run that holds a slot.
const MOST_SLOTS: f64 = 10_000.0;

impl Builder<'_, '_> {
    pub fn limits(&mut self, root: &Node) {
        let Some(node) = root.get("limits") else { return };
        self.reader().keys(node, &KEYS);
        let [dollars, tokens, turns, dollars_per_day, concurrent_runs] = KEYS.map(|key| {
            let written = node.get(key)?;
            let (value, whole) = (
                self.fixed(written).filter(|value| !value.is_null())?,
                !key.starts_with("dollars"),
            );
            let number =
                value.as_f64().filter(|number| *number > 0.0 && (!whole || number.fract() == 0.0));
            if number.is_none() {
                let kind = if whole { "a whole number" } else { "a number" };
                self.reader()
                    .refuse(&written.at, format!("`{key}` must be {kind} above 0, not {value}"));
            }
            if key == "concurrent_runs" && number > Some(MOST_SLOTS) {
                self.reader().refuse(&written.at, format!("`{key}` is at most {MOST_SLOTS}"));
            }
            number
        });
        let whole = |number: Option<f64>| number.map(|number| number as u64);
        let limits = &mut self.chart.limits;
        // A file that extends another keeps those that it does not give.
        limits.run.dollars = dollars.or(limits.run.dollars);
        limits.run.tokens = whole(tokens).or(limits.run.tokens);
        limits.run.turns = whole(turns).or(limits.run.turns);
        limits.dollars_per_day = dollars_per_day.or(limits.dollars_per_day);
        limits.concurrent_runs = whole(concurrent_runs).or(limits.concurrent_runs);
    }
}
