//! What models were asked to do, and what that cost.

use std::{collections::BTreeMap, fmt, ops::Add};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Counted by a custodian from its provider's replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Input and output together, cached input included.
    pub tokens: u64,
    /// What they cost.
    pub dollars: f64,
    /// How many of them came from a model with no known price, and so are not in `dollars`.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_tokens: u64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            dollars: ((self.dollars + other.dollars).min(1e15) * 1e9).round() / 1e9,
            unpriced_tokens: self.unpriced_tokens.saturating_add(other.unpriced_tokens),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.unpriced_tokens {
            0 => write!(f, "${:.2} for {} tokens", self.dollars, self.tokens),
            all if all == self.tokens => write!(f, "{all} tokens at an unknown price"),
            some => write!(
                f,
                "${:.2} for {} tokens, and {some} at an unknown price",
                self.dollars,
                self.tokens - some
            ),
        }
    }
}

/// A model's price, in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For input.
    pub input: f64,
    /// For output, thinking included.
    pub output: f64,
    /// For input that is read from the provider's cache; else as for other input.
    pub cache_read: Option<f64>,
    /// For input that is written to it; else as for other input.
    pub cache_write: Option<f64>,
}

/// Prices by `provider/model`.
pub type Prices = BTreeMap<String, Price>;

/// The most that one run may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// In dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars: Option<f64>,
    /// In tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// In turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u64>,
    /// The dollars that its workflow's runs may have spent in a day, for this one to go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars_per_day: Option<f64>,
}

/// What a workflow's file says of `limits`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkflowLimits {
    /// For each run.
    pub run: Limits,
    /// For all of its runs and their children, in one day by UTC.
    pub dollars_per_day: Option<f64>,
    /// How many of its runs may be under way at once.
    pub concurrent_runs: Option<u64>,
}
