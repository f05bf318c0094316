//! What runs in a pod: it takes its orders, and reports and picks as a harness would.

use serde_json::json;
use sprag_protocol::{
    InvocationId, RunId, SandboxId,
    sandbox::{Checkout, News, Order, Orders, Work},
};
use sprag_run::{Input, Known, Seen};

use super::actors::{Acknowledged, Cast};

impl Cast {
    pub async fn orders(&self, run: RunId, sandbox: SandboxId) -> Option<Orders> {
        self.world
            .request(async |service| {
                service
                    .look(run)
                    .await?
                    .read(|run, definition, known| run.orders(definition, &known.values, sandbox))
                    .await
            })
            .await
            .ok()
    }

    pub async fn report(&self, run: RunId, sandbox: SandboxId, news: News) -> bool {
        let input = |known: &mut Known| Input::Report {
            sandbox,
            news: news.clone().try_map(|output| known.values.keep(output)).unwrap(),
            seen: None,
        };
        self.apply(run, input).await.is_ok()
    }

    /// Does the next thing that a harness would, and says whether there was one.
    pub async fn serve(&self, run: RunId, sandbox: SandboxId) -> bool {
        let Some(orders) = self.orders(run, sandbox).await else { return false };
        if !orders.prepared {
            return self.report(run, sandbox, News::Prepared { base: Some("0".repeat(40)) }).await;
        } else if !orders.stop.is_empty() {
            return self.report(run, sandbox, News::Stopped { orders: orders.stop }).await;
        }
        let branch = orders.workspace.branch;
        let Some(Order { id: order, work, .. }) = orders
            .orders
            .into_iter()
            .find(|order| !matches!(&order.work, Work::Turn(turn) if turn.held))
        else {
            return false;
        };
        let output = match work {
            Work::Turn(turn)
                if self.notes.borrow_mut().prompted.insert((
                    run,
                    order,
                    sandbox.generation,
                    turn.attempt,
                )) =>
            {
                return self
                    .report(run, sandbox, News::Prompted { order, attempt: turn.attempt })
                    .await;
            }
            Work::Turn(turn) => return self.pick(run, sandbox, order, &turn).await,
            Work::Command(_)
                if self.notes.borrow().ran.get(&(run, order)) != Some(&sandbox.generation) =>
            {
                let still_wanted = async || {
                    self.orders(run, sandbox)
                        .await
                        .is_some_and(|now| now.orders.iter().any(|one| one.id == order))
                };
                if self.report(run, sandbox, News::Began { order }).await && still_wanted().await {
                    assert_eq!(
                        self.notes.borrow_mut().ran.insert((run, order), sandbox.generation),
                        None,
                        "a command ran twice"
                    );
                }
                return true;
            }
            Work::Command(_) => json!({ "outcome": "exited", "exit_code": 0, "tail": "" }),
            Work::Sync => json!({ "outcome": "current", "reason": null }),
            Work::Push(commit) => {
                if branch.starts_with("sprag/issue-to-pr") {
                    self.world.lock().hub.branches.insert(branch, commit);
                } else {
                    let approved = self.notes.borrow().approved.contains(&commit);
                    assert!(approved, "a commit that nobody approved was pushed");
                }
                json!({ "outcome": "pushed", "reason": null })
            }
            _ => json!({ "sha": null }),
        };
        self.report(run, sandbox, News::Output { order, output }).await
    }

    async fn pick(
        &self,
        run: RunId,
        sandbox: SandboxId,
        id: InvocationId,
        turn: &sprag_protocol::sandbox::Turn,
    ) -> bool {
        let allowed: Vec<_> =
            turn.menu.iter().filter(|one| turn.allowed.contains(&one.event)).collect();
        let Some((event, data)) = self.choose(&allowed) else { return false };
        let checkout = Checkout {
            head: Some(format!("{:040x}", self.world.lock().rng.u128(..))),
            diff: Some("+".repeat(2000)),
            ..Checkout::default()
        };
        let pick = turn.picks + 1;
        let input = |known: &mut Known| {
            let (data, seen) = (
                known.values.record(data.clone()).unwrap(),
                Seen::keep(Some(checkout.clone()), &mut known.values).unwrap(),
            );
            Input::Pick { sandbox, turn: id, pick, event: event.clone(), data, seen }
        };
        if self.apply(run, input).await.is_ok() {
            self.notes.borrow_mut().acknowledged.push((run, Acknowledged::Pick { turn: id, pick }));
        }
        true
    }
}
