//! Which stand-in keys are good, and for what.

use std::{collections::HashMap, sync::Arc};

use axum::http::HeaderMap;
use parking_lot::Mutex;
use sprag_protocol::{
    InvocationId,
    model::{Credential, Model},
    runner::Runner,
    sandbox::{Brief, Orders, StandIn, Work},
};
use tokio::sync::{Notify, watch};

use crate::loopback;

#[derive(Default)]
pub(crate) struct Grants {
    /// A turn that is over has none, and is never given another.
    by_order: Mutex<HashMap<InvocationId, Option<Grant>>>,
    /// The newest step heard of, and the orders whose stand-ins are good at it. An order that comes
    /// back after a pause has the same stand-in, since its agent may never have been stopped.
    listed: Mutex<(u64, Vec<InvocationId>)>,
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
}

impl Grants {
    /// Gives each order whose model has a key its stand-in, and suspends those of all others.
    pub fn lend(&self, orders: &mut Orders, url: &str) {
        self.keep_only(orders);
        let mut grants = self.by_order.lock();
        for order in &mut orders.orders {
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
                })
            });
            *stand_in = grant
                .as_ref()
                .map(|grant| StandIn { url: format!("{url}/model"), key: grant.stand_in.clone() });
        }
    }

    /// Replies overtake each other, so older orders must not undo a suspension.
    pub fn keep_only(&self, orders: &Orders) {
        let suspended = |work: &Work| matches!(work, Work::Interactive { program, .. } if program.model.is_none());
        let good = orders.orders.iter().filter(|order| !suspended(&order.work));
        let mut listed = self.listed.lock();
        if orders.seq >= listed.0 {
            *listed = (orders.seq, good.map(|order| order.id).collect());
        }
    }

    pub fn suspend_all(&self) {
        self.listed.lock().1.clear();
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
        let listed = self.listed.lock().1.clone();
        self.by_order
            .lock()
            .iter_mut()
            .filter_map(|(id, grant)| grant.as_mut().filter(|_| listed.contains(id)))
            .find(|grant| loopback::same(given, &grant.stand_in))
            .map(act)
    }
}

#[cfg(test)]
mod tests {
    use sprag_protocol::sandbox::Order;

    use super::*;

    #[test]
    fn orders_that_come_late_do_not_undo_a_suspension() {
        let at = |seq: u64, ids: &[u64]| {
            let order =
                |id: &u64| Order { id: InvocationId(*id), state: String::new(), work: Work::Sync };
            let (workspace, prepared, head, stop) = Default::default();
            Orders { seq, orders: ids.iter().map(order).collect(), workspace, prepared, head, stop }
        };
        let grants = Grants::default();
        for (orders, good) in
            [(at(5, &[1]), 1), (at(7, &[]), 0), (at(6, &[1]), 0), (at(8, &[1]), 1)]
        {
            grants.keep_only(&orders);
            assert_eq!(grants.listed.lock().1.len(), good, "step {}", orders.seq);
        }
    }
}
