//! What every function does: load a run, step it, save it, and perform what the step asked for.
//!
//! Start at [`Service::apply`]. [`Routes`] says who may call what, and [`http`] has the extractors
//! that parse a request.

mod alarm;
mod apply;
mod cache;
mod children;
mod error;
mod feed;
mod github;
mod history;
pub mod http;
mod listing;
mod mend;
mod openapi;
mod orphans;
mod outbound;
mod people;
mod perform;
mod queues;
mod records;
mod replay;
mod routes;
mod schedules;
mod secrets;
mod slots;
mod snapshot;
mod start;
mod steer;
mod tokens;
mod transcript;
mod triggers;
mod wait;
mod wake;
mod workflows;

use std::{sync::Arc, time::Duration};

use chrono::SubsecRound;
use sprag_protocol::{Time, settings::Settings};
use sprag_sandbox::Driver;
use sprag_store::Store;

pub use self::{
    alarm::{Alarm, Ring},
    error::Error,
    feed::Feed,
    people::Person,
    routes::{Access, Operation, Routes},
    secrets::Secrets,
    snapshot::Snapshot,
    tokens::{Caller, Tokens},
};

/// A page stops growing at this many bytes, to stay within what Lambda can return.
const FULL_REPLY: usize = 2 << 20;

/// What a service is made of.
pub struct Parts {
    /// The table.
    pub store: Store,
    /// Who may call.
    pub tokens: Tokens,
    /// The deployment file.
    pub settings: Arc<Settings>,
    /// Where secrets are read from.
    pub secrets: Secrets,
    /// How watchers are reached.
    pub feed: Feed,
    /// Where sandboxes run. Without one, no workflow with a workspace can start.
    pub driver: Option<Driver>,
    /// What makes due work prompt. The sweep alone makes it certain.
    pub alarm: Alarm,
    /// Whether one process takes nearly every step, so that its copy of a run is worth trying
    /// before a read. The conditional write still decides.
    pub warm: bool,
    /// How GitHub and the URLs of `http` invocations are reached.
    pub web: sprag_github::Web,
    /// The time.
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// Picks a wait of at most this long.
    pub jitter: Box<dyn Fn(Duration) -> Duration + Send + Sync>,
}

impl Parts {
    /// With the real clock and network, random jitter, and neither a driver nor an alarm.
    pub fn new(store: Store, tokens: Tokens) -> Self {
        Self {
            store,
            tokens,
            settings: Arc::default(),
            secrets: Secrets::Environment,
            feed: Feed::default(),
            driver: None,
            alarm: Alarm::None,
            warm: false,
            web: sprag_github::network(),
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

    /// A service of other parts that shares only this one's compiled definitions.
    pub fn beside(&self, parts: Parts) -> Self {
        let cache =
            cache::Cache { definitions: self.cache.definitions.clone(), ..Default::default() };
        Self { cache: Arc::new(cache), ..Self::new(parts) }
    }

    /// The time, to the millisecond that the index keeps.
    pub fn now(&self) -> Time {
        (self.parts.clock)().trunc_subsecs(3)
    }
}
