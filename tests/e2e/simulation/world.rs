//! What outlives a function, and what can go wrong with each call that a function makes.

use std::{
    ops::AddAssign,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    time::Duration,
};

use chrono::TimeDelta;
use fastrand::Rng;
use futures::FutureExt;
use serde_json::json;
use sprag_protocol::{Time, settings::Settings};
use sprag_sandbox::{Driver, Kubernetes};
use sprag_service::{Alarm, Error, Parts, Service, Tokens};
use sprag_store::{Due, Store};
use tokio::sync::SetOnce;

use super::{
    cluster::{self, Cluster},
    table::Table,
};

/// How far a function's clock can be from the true one, either way.
pub const SKEW_MS: i64 = 1500;

static SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(|| {
    let cluster = json!({ "sprag_image": "sprag", "pod": { "image": "work" }, "idle_seconds": 30 });
    Arc::new(
        serde_json::from_value(
            json!({ "kubernetes": cluster, "repos": [{ "url": "https://git.test" }] }),
        )
        .unwrap(),
    )
});

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub steps: u64,
    pub calls: u64,
    pub deaths: u64,
    pub errors: u64,
    pub evictions: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        (self.steps, self.calls, self.deaths) =
            (self.steps + other.steps, self.calls + other.calls, self.deaths + other.deaths);
        (self.errors, self.evictions) =
            (self.errors + other.errors, self.evictions + other.evictions);
    }
}

#[derive(Clone)]
pub struct State {
    pub rng: Rng,
    pub now: Time,
    pub faults: bool,
    pub table: Table,
    pub cluster: Cluster,
    /// The delay queue.
    pub messages: Vec<(Time, Due)>,
    pub tally: Tally,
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
    first: Arc<std::sync::OnceLock<Service>>,
}

/// One invocation of one function.
#[derive(Clone)]
pub struct Function {
    pub world: Arc<World>,
    dead: Arc<SetOnce<()>>,
}

impl World {
    pub fn empty() -> Arc<Self> {
        let (table, cluster, messages, tally) = Default::default();
        let now = Time::from_timestamp(1_800_000_000, 0).unwrap();
        Arc::new(Self {
            state: Mutex::new(State {
                rng: Rng::with_seed(0),
                now,
                faults: false,
                table,
                cluster,
                messages,
                tally,
            }),
            first: Arc::default(),
        })
    }

    pub fn copy(&self, seed: u64) -> Arc<Self> {
        let state =
            State { rng: Rng::with_seed(seed), tally: Tally::default(), ..self.lock().clone() };
        Arc::new(Self { state: Mutex::new(state), first: self.first.clone() })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Invokes a function once. None means that it died, or that its reply was lost.
    pub async fn invoke<T>(self: &Arc<Self>, handler: impl AsyncFnOnce(Service) -> T) -> Option<T> {
        let function = Function { world: self.clone(), dead: Arc::default() };
        let reply = tokio::select! {
            biased;
            _ = function.dead.wait() => None,
            reply = handler(function.service()) => Some(reply),
        };
        // Lambda freezes a function once it has replied.
        let _ = function.dead.set(());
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

impl Function {
    fn service(&self) -> Service {
        let skew = {
            let mut state = self.world.lock();
            TimeDelta::milliseconds(if state.mishap(3) {
                state.rng.i64(-SKEW_MS..=SKEW_MS)
            } else {
                0
            })
        };
        let (clock, dice, queue, kube) =
            (self.world.clone(), self.world.clone(), self.clone(), self.clone());
        let connect =
            Box::new(move || std::future::ready(Ok(cluster::client(kube.clone()))).boxed());
        let parts = || Parts::new(Store::over(Arc::new(self.clone())), Tokens::new("admin", "key"));
        self.world.first.get_or_init(|| Service::new(parts())).beside(Parts {
            settings: SETTINGS.clone(),
            driver: Some(Driver::Kubernetes(Box::new(
                Kubernetes::new(SETTINGS.clone(), connect, "http://api".into(), "test".into())
                    .unwrap(),
            ))),
            alarm: Alarm::Queue(Box::new(move |what, delay| {
                queue.clone().send(what, delay).boxed()
            })),
            clock: Box::new(move || clock.lock().now + skew),
            // A wait would be a real one, so only the long spans that stand for random numbers get any.
            jitter: Box::new(move |most| {
                if most.as_secs() > 60 {
                    most.mul_f64(dice.lock().rng.f64())
                } else {
                    Duration::ZERO
                }
            }),
            ..parts()
        })
    }

    async fn send(self, what: Due, delay: Duration) -> Result<(), String> {
        self.call(|state| {
            let late = if state.mishap(6) { state.rng.i64(0..=90) } else { 0 };
            if !state.mishap(6) {
                state.messages.push((state.now + delay + TimeDelta::seconds(late), what.clone()));
            }
        })
        .await
        .ok_or("the queue failed".to_owned())
    }

    async fn perhaps_die(&self) {
        let turns = self.world.lock().rng.u8(..3);
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        if self.world.lock().mishap(60) && self.dead.set(()).is_ok() {
            self.world.lock().tally.deaths += 1;
        }
        if self.dead.initialized() {
            std::future::pending().await
        }
    }

    /// Makes one call to the outside, with other functions running before and after it. None is an
    /// error, with or without the call having had its effect. A client that heard nothing may
    /// also have made the call a second time.
    pub async fn call<T>(&self, mut effect: impl FnMut(&mut State) -> T) -> Option<T> {
        let mut result = None;
        for again in [false, true] {
            if again && !self.world.lock().mishap(30) {
                break;
            }
            self.perhaps_die().await;
            let mut state = self.world.lock();
            state.now += TimeDelta::milliseconds(3);
            state.tally.calls += 1;
            result = (!state.mishap(40)).then(|| effect(&mut state)).filter(|_| !state.mishap(40));
            state.tally.errors += u64::from(result.is_none());
        }
        self.perhaps_die().await;
        result
    }
}
