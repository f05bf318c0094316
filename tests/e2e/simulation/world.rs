//! What outlives a function, and how one is invoked.

use std::{
    ops::AddAssign,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use fastrand::Rng;
use sprag_protocol::Time;
use sprag_service::{Error, Ring, Service};

use super::{bill::Bill, cluster::Cluster, function::Function, hub::Hub, table::Table};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub steps: u64,
    pub calls: u64,
    pub deaths: u64,
    pub errors: u64,
    pub evictions: u64,
    pub deliveries: u64,
    pub merges: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        (self.steps, self.calls, self.deaths) =
            (self.steps + other.steps, self.calls + other.calls, self.deaths + other.deaths);
        (self.errors, self.evictions) =
            (self.errors + other.errors, self.evictions + other.evictions);
        (self.deliveries, self.merges) =
            (self.deliveries + other.deliveries, self.merges + other.merges);
    }
}

#[derive(Clone)]
pub struct State {
    pub rng: Rng,
    pub now: Time,
    pub faults: bool,
    pub table: Table,
    pub cluster: Cluster,
    pub hub: Hub,
    /// The delay queue.
    pub messages: Vec<(Time, Ring)>,
    pub tally: Tally,
    pub bill: Bill,
}

impl State {
    /// True once in so many times, while there are faults.
    pub fn mishap(&mut self, one_in: u32) -> bool {
        self.faults && self.rng.u32(..one_in) == 0
    }
}

pub struct World {
    state: Mutex<State>,
    /// Only for its compiled definitions.
    pub first: Arc<OnceLock<Service>>,
    /// The processes that are waiting for another invocation. None where every start is cold.
    pub warm: Mutex<Option<Vec<(Function, Service)>>>,
}

impl World {
    pub fn empty() -> Arc<Self> {
        let (table, cluster, hub, messages, tally, bill) = Default::default();
        let now = Time::from_timestamp(1_800_000_000, 0).unwrap();
        Arc::new(Self {
            state: Mutex::new(State {
                rng: Rng::with_seed(0),
                now,
                faults: false,
                table,
                cluster,
                hub,
                messages,
                tally,
                bill,
            }),
            first: Arc::default(),
            warm: Mutex::new(None),
        })
    }

    pub fn copy(&self, seed: u64) -> Arc<Self> {
        let state =
            State { rng: Rng::with_seed(seed), tally: Tally::default(), ..self.lock().clone() };
        Arc::new(Self {
            state: Mutex::new(state),
            first: self.first.clone(),
            warm: Mutex::new(Some(Vec::new())),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Invokes a function once. None means that it died, or that its reply was lost.
    pub async fn invoke<T>(self: &Arc<Self>, handler: impl AsyncFnOnce(Service) -> T) -> Option<T> {
        self.lock().bill.invocations += 1.0;
        let warm = self.warm.lock().unwrap().as_mut().filter(|warm| !warm.is_empty()).map(|warm| {
            let any = self.lock().rng.usize(..warm.len());
            warm.swap_remove(any)
        });
        let (function, service) = warm.unwrap_or_else(|| {
            let function = Function { world: self.clone(), dead: Arc::default() };
            (function.clone(), function.service())
        });
        let reply = tokio::select! {
            biased;
            _ = function.dead.wait() => None,
            reply = handler(service.clone()) => Some(reply),
        };
        let kept = !function.dead.initialized() && !self.lock().mishap(20);
        match self.warm.lock().unwrap().as_mut().filter(|_| kept) {
            Some(warm) => warm.push((function, service)),
            None => drop(function.dead.set(())),
        }
        reply.filter(|_| !self.lock().mishap(20))
    }

    /// Sends a request again until it has an answer, as every client does.
    pub async fn request<T>(
        self: &Arc<Self>,
        handler: impl AsyncFn(Service) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match self.invoke(&handler).await {
                Some(Err(error)) if error.is_passing() => {}
                Some(Err(error)) if error.status().is_server_error() => panic!("{error}"),
                Some(answer) => return answer,
                None => {}
            }
        }
    }

    pub async fn surely<T>(
        self: &Arc<Self>,
        handler: impl AsyncFn(Service) -> Result<T, Error>,
    ) -> T {
        self.request(handler).await.unwrap_or_else(|error| panic!("{error}"))
    }
}
