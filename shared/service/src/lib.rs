//! What every function does: load a run, step it, save it, and perform what the step asked for.
//!
//! Start at [`Service::apply`]. [`http`] has the extractors that authenticate and parse a request,
//! and [`lambda`] makes a service from a function's environment.

mod alarm;
mod apply;
mod cache;
mod error;
mod history;
pub mod http;
pub mod lambda;
mod orphans;
mod perform;
mod snapshot;
mod start;
mod tokens;
mod wait;
mod wake;
mod workflows;

use std::{sync::Arc, time::Duration};

use chrono::SubsecRound;
use sprag_protocol::Time;
use sprag_sandbox::Driver;
use sprag_store::Store;

pub use self::{
    alarm::Alarm,
    error::Error,
    snapshot::Snapshot,
    tokens::{Caller, Tokens},
};

/// What a service is made of.
pub struct Parts {
    /// The table.
    pub store: Store,
    /// Who may call.
    pub tokens: Tokens,
    /// Where sandboxes run. Without one, no workflow with a workspace can start.
    pub driver: Option<Driver>,
    /// What makes due work prompt. The sweep alone makes it certain.
    pub alarm: Alarm,
    /// Whether one process takes nearly every step, so that its copy of a run is worth trying
    /// before a read. The conditional write still decides.
    pub warm: bool,
    /// The time.
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// Picks a wait of at most this long.
    pub jitter: Box<dyn Fn(Duration) -> Duration + Send + Sync>,
}

impl Parts {
    /// With the real clock and random jitter, and neither a driver nor an alarm.
    pub fn new(store: Store, tokens: Tokens) -> Self {
        Self {
            store,
            tokens,
            driver: None,
            alarm: Alarm::None,
            warm: false,
            clock: Box::new(chrono::Utc::now),
            jitter: Box::new(|most| most.mul_f64(fastrand::f64())),
        }
    }
}

/// The logic behind every route. It holds nothing that a run depends on, and is cheap to clone.
#[derive(Clone)]
pub struct Service {
    parts: Arc<Parts>,
    cache: Arc<cache::Cache>,
    waiters: Arc<wait::Waiters>,
}

impl Service {
    /// A service made of these parts.
    pub fn new(parts: Parts) -> Self {
        Self { parts: Arc::new(parts), cache: Arc::default(), waiters: Arc::default() }
    }

    /// The time, to the millisecond that the index keeps.
    pub fn now(&self) -> Time {
        (self.parts.clock)().trunc_subsecs(3)
    }
}
