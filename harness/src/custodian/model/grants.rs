//! Which stand-in keys are good, and for what.

use std::{collections::HashMap, sync::Arc};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use sprag_protocol::{
    InvocationId,
    model::{Credential, Model, Runner},
    sandbox::{Brief, Order, StandIn, Work},
};
use tokio::sync::{Notify, watch};

use crate::loopback;

#[derive(Default)]
pub(crate) struct Grants {
    /// A turn that is over has none, and is never given another.
    by_order: Mutex<HashMap<InvocationId, Option<Grant>>>,
}

#[derive(Clone)]
pub(super) struct Grant {
    pub stand_in: String,
    pub model: Model,
    pub credential: Credential,
    pub runner: Option<Runner>,
    pub thinking: Option<String>,
    pub failures: u32,
    /// Has a receiver for each party that is keeping its calls waiting.
    pub holders: watch::Sender<()>,
    pub wind_up: Arc<Notify>,
    /// An order that comes back after a pause has the same stand-in, since its agent may never
    /// have been stopped.
    listed: bool,
}

impl Grants {
    /// Gives each order whose model has a key its stand-in, and suspends those of all others.
    pub fn lend(&self, orders: &mut [Order], url: &str) {
        self.keep_only(orders);
        let mut grants = self.by_order.lock();
        for order in orders {
            let (runner, model, thinking, stand_in) = match &mut order.work {
                Work::Turn(turn) => {
                    let Brief { runner, model, thinking, .. } = &turn.brief;
                    (Some(runner), model, thinking, &mut turn.stand_in)
                }
                Work::Interactive { program, stand_in } => {
                    (program.runner.as_ref(), &program.model, &None, stand_in)
                }
                _ => continue,
            };
            let grant = grants.entry(order.id).or_insert_with(|| {
                let model = Model::parse(model.as_ref()?).ok()?;
                Some(Grant {
                    stand_in: format!("stand-in-{}", loopback::new_secret()),
                    credential: model.credential().ok()?,
                    model,
                    runner: runner.cloned(),
                    thinking: thinking.clone(),
                    failures: 0,
                    holders: watch::Sender::default(),
                    wind_up: Arc::default(),
                    listed: true,
                })
            });
            *stand_in = grant
                .as_ref()
                .map(|grant| StandIn { url: format!("{url}/model"), key: grant.stand_in.clone() });
        }
    }

    pub fn keep_only(&self, orders: &[Order]) {
        for (id, grant) in self.by_order.lock().iter_mut() {
            if let Some(grant) = grant {
                let suspended = |work: &Work| matches!(work, Work::Interactive { program, .. } if program.model.is_none());
                grant.listed =
                    orders.iter().any(|order| order.id == *id && !suspended(&order.work));
            }
        }
    }

    pub fn revoke(&self, turn: InvocationId) {
        self.by_order.lock().insert(turn, None);
    }

    pub(super) fn with<T>(
        &self,
        headers: &HeaderMap,
        act: impl FnOnce(&mut Grant) -> T,
    ) -> Option<T> {
        let given = ["authorization", "x-api-key", "x-goog-api-key"]
            .into_iter()
            .find_map(|name| headers.get(name)?.to_str().ok())?;
        let given = given.trim_start_matches("Bearer ");
        self.by_order
            .lock()
            .values_mut()
            .flatten()
            .find(|grant| grant.listed && loopback::same(given, &grant.stand_in))
            .map(act)
    }
}
