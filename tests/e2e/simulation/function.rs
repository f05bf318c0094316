//! One process of a function, and what can go wrong with each call that it makes.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use chrono::TimeDelta;
use futures::FutureExt;
use serde_json::json;
use sprag_protocol::settings::Settings;
use sprag_sandbox::{Driver, Kubernetes};
use sprag_service::{Alarm, Feed, Parts, Ring, Secrets, Service, Tokens};
use sprag_store::Store;
use tokio::sync::SetOnce;

use super::{
    cluster, hub,
    world::{State, World},
};

pub const WEBHOOK_SECRET: &str = "secret";

/// How far a function's clock can be from the true one, either way.
pub const SKEW_MS: i64 = 1500;

static PEM: LazyLock<String> = LazyLock::new(fake_github::pem);
static SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(|| {
    let cluster = json!({ "sprag_image": "sprag", "pod": { "image": "work" }, "idle_seconds": 30 });
    Arc::new(
        serde_json::from_value(
            json!({ "kubernetes": cluster, "github": { "app_id": 1, "api_url": hub::URL }, "repos": [{ "url": "https://git.test" }] }),
        )
        .unwrap(),
    )
});

#[derive(Clone)]
pub struct Function {
    pub world: Arc<World>,
    pub dead: Arc<SetOnce<()>>,
}

impl Function {
    pub fn service(&self) -> Service {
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
        let web = self.clone();
        let secret = |name: String| match name.as_str() {
            "SPRAG_GITHUB_KEY" => PEM.clone(),
            _ => WEBHOOK_SECRET.into(),
        };
        let connect =
            Box::new(move || std::future::ready(Ok(cluster::client(kube.clone()))).boxed());
        let parts = || Parts::new(Store::over(Arc::new(self.clone())), Tokens::new("admin", "key"));
        self.world.first.get_or_init(|| Service::new(parts())).beside(Parts {
            settings: SETTINGS.clone(),
            secrets: Secrets::Remote(Box::new(move |name| {
                std::future::ready(Ok(Some(secret(name)))).boxed()
            })),
            web: Arc::new(move |request| hub::send(web.clone(), request).boxed()),
            driver: Some(Driver::Kubernetes(Box::new(
                Kubernetes::new(SETTINGS.clone(), connect, "http://api".into(), "test".into())
                    .unwrap(),
            ))),
            feed: self.feed(),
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

    /// Telling listeners has a limit in real time, so only worlds that count prices have any.
    fn feed(&self) -> Feed {
        if self.world.warm.lock().unwrap().is_some() {
            return Feed::Local;
        }
        let world = self.world.clone();
        let post = move |_, _| {
            world.lock().bill.frames += 1.0;
            std::future::ready(Ok(true)).boxed()
        };
        Feed::Gateway { url: "wss://live.test".into(), post: Box::new(post) }
    }

    async fn send(self, what: Ring, delay: Duration) -> Result<(), String> {
        self.call(|state| {
            state.bill.messages += 1.0;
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
    /// error, with or without the call having had its effect.
    pub async fn call_once<T>(&self, effect: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.perhaps_die().await;
        let result = {
            let mut state = self.world.lock();
            state.now += TimeDelta::milliseconds(3);
            state.tally.calls += 1;
            let result =
                (!state.mishap(40)).then(|| effect(&mut state)).filter(|_| !state.mishap(40));
            state.tally.errors += u64::from(result.is_none());
            result
        };
        self.perhaps_die().await;
        result
    }

    /// The same through a client that, having heard nothing, may make the call a second time.
    pub async fn call<T>(&self, mut effect: impl FnMut(&mut State) -> T) -> Option<T> {
        if self.world.lock().mishap(30) {
            self.call_once(&mut effect).await;
        }
        self.call_once(effect).await
    }
}
