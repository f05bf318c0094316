//! The harness: it keeps what is running in a sandbox in line with the run's orders.

mod acp;
mod checkout;
mod command;
mod git;
mod interactive;
mod narrate;
mod picks;
mod process;
mod profiles;
mod prompt;
mod runaway;
mod setup;
mod spares;
mod surroundings;
mod terminals;
mod turn;
mod volume;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Context;
use sprag_protocol::{
    InvocationId,
    sandbox::{News, Order, Orders, Report, Site, Work, layout},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Mutex, OnceCell, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use self::{narrate::Narration, spares::Spares, volume::Volume};
use crate::{
    confine,
    link::{Link, Relayed, Setup},
};

const LEAVE_WITHIN: Duration = Duration::from_secs(5);
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(1);
/// A transcript that cannot be stored holds up a report for no longer than this.
const FLUSH_WITHIN: Duration = Duration::from_secs(60);

struct Harness {
    link: Link,
    narration: Narration,
    volume: Volume,
    /// The newest orders, from a poll or from the reply to a report.
    orders: watch::Sender<Orders>,
    /// Locked from looking at the checkouts to sending what was seen, so that the run never hears
    /// an older view after a newer one.
    looking: Mutex<checkout::Imported>,
    spares: Spares,
    /// Cancelled when the sandbox is no longer wanted, or can no longer be heard.
    ending: CancellationToken,
    /// Whether the workspace's `setup` succeeded, once it has run.
    set_up: OnceCell<bool>,
}

/// An order under way, or one that has ended and is still listed.
struct Running {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// An order's id, and for a turn its attempt.
type Key = (InvocationId, u32);

/// Runs until the sandbox is no longer wanted.
pub async fn run() -> anyhow::Result<()> {
    confine::hide_memory()?;
    let (mut terminate, told_to_end) = (signal(SignalKind::terminate())?, CancellationToken::new());
    let telling = told_to_end.clone();
    tokio::spawn(async move { terminate.recv().await.inspect(|()| telling.cancel()) });
    let setup = Setup::receive().await.context("cannot read the setup")?;
    let link = Link::new(&setup);
    if matches!(setup.site, Site::Local { .. }) {
        return serve(setup, &told_to_end).await;
    }
    let in_pod = async {
        let Some(lock) =
            told_to_end.run_until_cancelled(crate::lock_volume(layout::WORK.as_ref())).await
        else {
            return Ok(());
        };
        let _lock = lock?;
        serve(setup, &told_to_end).await?;
        // After an eviction this brings the next pod sooner than a look from outside would.
        if told_to_end.is_cancelled() {
            let report = Report { news: News::Leaving {}, checkout: None };
            let _ = tokio::time::timeout(LEAVE_WITHIN, link.report(&report)).await;
        }
        Ok(())
    };
    tokio::select! {
        result = in_pod => result,
        () = link.lifeline() => anyhow::bail!("the custodian has ended"),
    }
}

async fn serve(setup: Setup, told_to_end: &CancellationToken) -> anyhow::Result<()> {
    let link = Link::new(&setup);
    let Relayed { orders, git_url } = match told_to_end.run_until_cancelled(link.orders(0)).await {
        None => return Ok(()),
        Some(Err(error)) if is_dismissal(&error) => return Ok(()),
        Some(first) => first?,
    };
    let harness = Arc::new(Harness {
        link,
        narration: Narration::start(setup.run, Link::new(&setup)),
        volume: Volume::new(setup, orders.workspace.clone(), git_url)?,
        looking: Mutex::new(orders.head.clone()),
        spares: Spares::default(),
        orders: watch::Sender::new(orders),
        ending: told_to_end.child_token(),
        set_up: OnceCell::new(),
    });
    let mut running = HashMap::new();
    tokio::select! {
        () = harness.follow(&mut running) => {}
        () = harness.poll() => {}
        () = harness.keep_spares() => {}
        () = harness.ending.cancelled() => {}
    }
    harness.ending.cancel();
    stop(running.into_values().collect()).await;
    harness.spares.end().await;
    let _ = tokio::time::timeout(LAST_WORDS_WITHIN, harness.narration.flush()).await;
    Ok(())
}

fn is_dismissal(error: &sprag_client::Error) -> bool {
    error.status() == Some(410)
}

fn key(order: &Order) -> Key {
    (order.id, if let Work::Turn(turn) = &order.work { turn.attempt } else { 0 })
}

async fn stop(orders: Vec<Running>) {
    orders.iter().for_each(|order| order.stop.cancel());
    for order in orders {
        let _ = order.task.await;
    }
}

impl Harness {
    async fn poll(&self) {
        loop {
            let after = self.orders.borrow().seq;
            if !self.receive(self.link.orders(after).await) {
                return;
            }
        }
    }

    /// Takes in new orders. Without any, the sandbox ends, and the run goes on in another if it must.
    fn receive(&self, reply: Result<Relayed, sprag_client::Error>) -> bool {
        match reply {
            Ok(Relayed { orders, .. }) => {
                self.orders.send_if_modified(|held| {
                    (orders.seq > held.seq).then(|| *held = orders).is_some()
                });
                return true;
            }
            Err(error) if is_dismissal(&error) => {}
            Err(error) => tracing::error!(%error, "the run cannot be reached"),
        }
        self.ending.cancel();
        false
    }

    /// Stops what was withdrawn before it starts what is new, so a conversation never has two
    /// agents in it, and a command never races the turn before it.
    async fn follow(self: &Arc<Self>, running: &mut HashMap<Key, Running>) {
        if let Some(news) = self.prepare().await {
            self.report_checkout(news).await;
        }
        tokio::spawn(self.clone().host_terminals());
        let mut changes = self.orders.subscribe();
        while !self.ending.is_cancelled() {
            let orders = changes.borrow_and_update().clone();
            let withdrawn: Vec<_> = running
                .extract_if(|held, _| orders.orders.iter().all(|order| key(order) != *held))
                .map(|(_, order)| order)
                .collect();
            if !withdrawn.is_empty() {
                stop(withdrawn).await;
                continue;
            }
            if !orders.stop.is_empty() {
                self.report_checkout(News::Stopped { orders: orders.stop }).await;
                continue;
            }
            for order in orders.orders {
                if !matches!(&order.work, Work::Turn(turn) if turn.held) {
                    running.entry(key(&order)).or_insert_with(|| self.start(order));
                }
            }
            let _ = changes.changed().await;
        }
    }

    fn start(self: &Arc<Self>, Order { id, work, .. }: Order) -> Running {
        let (harness, stop) = (self.clone(), self.ending.child_token());
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            if stopped.run_until_cancelled(harness.set_up()).await != Some(true) {
                return;
            }
            let news = match work {
                Work::Turn(turn) => harness.take_turn(id, *turn, &stopped).await,
                Work::Command(command) => harness.run_command(id, command, &stopped).await,
                Work::Commit(commit) => {
                    harness.run_git(id, &stopped, harness.commit(id, commit)).await
                }
                Work::Worktree(worktree) => {
                    harness.run_git(id, &stopped, harness.add_worktree(worktree)).await
                }
                Work::Sync => harness.run_git(id, &stopped, harness.sync()).await,
                Work::Interactive { program, stand_in } => {
                    harness.run_interactive(id, *program, stand_in, &stopped).await
                }
                Work::Push(_) => None,
            };
            if let Some(news) = news.filter(|_| !stopped.is_cancelled()) {
                harness.ending.run_until_cancelled(harness.report_checkout(news)).await;
            }
        });
        Running { stop, task }
    }

    /// Says whether the run heard it and the order is still listed.
    async fn report(&self, order: InvocationId, news: News) -> bool {
        let report = Report { news, checkout: None };
        let reply = self.ending.run_until_cancelled(self.link.report(&report)).await;
        reply.is_some_and(|reply| self.receive(reply))
            && self.orders.borrow().orders.iter().any(|listed| listed.id == order)
    }

    /// Reports with the state of the checkouts. Where that cannot be told, they count as changed.
    async fn report_checkout(&self, news: News) {
        let mut looking = self.looking.lock().await;
        // The run may answer this by putting the sandbox to sleep.
        let flushed = tokio::time::timeout(FLUSH_WITHIN, self.narration.flush());
        let (_, seen) = tokio::join!(flushed, self.look(&mut looking));
        let checkout = seen.unwrap_or_else(|error| {
            tracing::warn!("the checkouts cannot be read: {error:#}");
            sprag_protocol::sandbox::Checkout { dirty: true, ..Default::default() }
        });
        self.receive(self.link.report(&Report { news, checkout: Some(checkout) }).await);
    }
}
