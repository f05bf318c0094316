//! The routes that the harness calls.

mod feed;
mod masks;
mod streams;
mod transcript;

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, State},
    http::StatusCode,
    routing::{get, post, put},
};
use serde::de::DeserializeOwned;
use sprag_client::Call;
use sprag_protocol::{
    InvocationId,
    sandbox::{Checkout, MAX_REPORT, News, Orders, Report, Work},
    turn::{Pick, Receipt},
    workspace::services_host,
};

pub(super) use self::{feed::Feed, transcript::Transcript};
use super::{Custodian, Repositories, login::Logins};
use crate::{
    link::{Relayed, Told},
    loopback::Failure,
};

const WAIT_SECONDS: u32 = 25;

type Shared = State<Arc<Custodian>>;

pub(super) fn routes() -> Router<Arc<Custodian>> {
    Router::new()
        .route("/orders/{after}", get(orders))
        .route("/reports", post(report))
        .route("/transcript", post(transcribe))
        .route("/turns/{turn}/picks", post(pick))
        .route("/turns/{turn}/picks/{pick}", get(answer))
        .route("/commits/{commit}", put(import))
        .layer(DefaultBodyLimit::max(MAX_REPORT))
}

async fn orders(
    State(custodian): Shared,
    Path(after): Path<u64>,
) -> Result<Json<Relayed>, Failure> {
    let call = Call::get(format!("{}/orders?after={after}&wait={WAIT_SECONDS}", custodian.api.run));
    custodian.relay(custodian.poll(&call).await?).await
}

async fn transcribe(State(custodian): Shared, Json(Told { items, flush }): Json<Told>) -> Json<()> {
    custodian.transcribe(|streams| items.into_iter().for_each(|event| streams.hear(event)));
    if flush {
        custodian.store_transcript().await;
    }
    Json(())
}

async fn report(
    State(custodian): Shared,
    Json(Report { mut news, checkout }): Json<Report>,
) -> Result<Json<Relayed>, Failure> {
    match &mut news {
        News::Prepared { base } => *base = custodian.repositories().await?.base.clone(),
        News::Spent(_) => {
            return Err(Failure::new(StatusCode::FORBIDDEN, "only the custodian counts usage"));
        }
        // Only the custodian knows how a push went.
        News::Output { order, .. } | News::Error { order, .. }
            if custodian.latest.lock().pushes.contains(order) =>
        {
            return Err(Failure::new(StatusCode::FORBIDDEN, "that order is a push"));
        }
        _ => {}
    }
    let path = format!("{}/reports", custodian.api.run);
    let orders = custodian
        .vouch(checkout, |checkout| Call::post(&path, &Report { news: news.clone(), checkout }))
        .await?;
    custodian.relay(orders).await
}

async fn pick(
    State(custodian): Shared,
    Path(turn): Path<InvocationId>,
    Json(mut pick): Json<Pick>,
) -> Result<Json<Receipt>, Failure> {
    let path = format!("{}/turns/{turn}/picks", custodian.api.run);
    let receipt = custodian
        .vouch(pick.checkout.take(), |checkout| {
            Call::post(&path, &Pick { checkout, ..pick.clone() })
        })
        .await?;
    Ok(custodian.pass_on(turn, receipt))
}

async fn answer(
    State(custodian): Shared,
    Path((turn, pick)): Path<(InvocationId, u32)>,
) -> Result<Json<Receipt>, Failure> {
    let call =
        Call::get(format!("{}/turns/{turn}/picks/{pick}?wait={WAIT_SECONDS}", custodian.api.run));
    loop {
        let receipt: Receipt = custodian.poll(&call).await?;
        if !receipt.outstanding {
            return Ok(custodian.pass_on(turn, receipt));
        }
    }
}

async fn import(
    State(custodian): Shared,
    Path(commit): Path<String>,
    pack: Body,
) -> Result<Json<()>, Failure> {
    Ok(Json(custodian.repositories().await?.import(&commit, pack).await?))
}

impl Custodian {
    /// The repositories, unless their volume has gone since.
    pub(super) async fn repositories(&self) -> Result<&Repositories, Failure> {
        match self.repositories.get() {
            Some(repositories) if self.folder.exists() => Ok(repositories),
            Some(_) => Err(self.lose("its volume has been deleted".into()).await),
            None => Err(Failure::new(StatusCode::CONFLICT, "no orders have been read yet")),
        }
    }

    async fn lose(&self, reason: String) -> Failure {
        let _ = self.tell(News::Lost { reason: reason.clone() }).await;
        Failure::new(StatusCode::GONE, reason)
    }

    pub(super) async fn tell(&self, news: News) -> Result<Orders, sprag_client::Error> {
        self.api
            .send(&Call::post(
                format!("{}/reports", self.api.run),
                &Report { news, checkout: None },
            ))
            .await
    }

    /// Sends a call that names a checkout, with the custodian's own diff of it if the run lacks that.
    async fn vouch<T: DeserializeOwned>(
        &self,
        mut checkout: Option<Checkout>,
        call: impl Fn(Option<Checkout>) -> Call,
    ) -> Result<T, Failure> {
        let repositories = self.repositories().await?;
        self.ledger.settle().await;
        let mut held = self.latest.lock().head.clone();
        loop {
            if let Some(Checkout { head, diff, .. }) = &mut checkout {
                *diff = match head.as_ref().filter(|head| Some(*head) != held.as_ref()) {
                    Some(head) => Some(repositories.diff(head).await?),
                    None => None,
                };
            }
            match self.api.send(&call(checkout.clone())).await {
                Err(error)
                    if error.status() == Some(StatusCode::PRECONDITION_REQUIRED.as_u16())
                        && held.take().is_some() => {}
                result => return Ok(result?),
            }
        }
    }

    /// A turn that is over buys nothing more from its model.
    fn pass_on(&self, turn: InvocationId, receipt: Receipt) -> Json<Receipt> {
        if receipt.turn_complete {
            self.grants.revoke(turn);
        }
        Json(receipt)
    }

    /// Does the custodian's own part of the orders, and leaves the harness the rest.
    async fn relay(self: &Arc<Self>, mut orders: Orders) -> Result<Json<Relayed>, Failure> {
        let opened = self
            .repositories
            .get_or_try_init(|| {
                Repositories::open(&self.folder, Logins::new(&self.launch), &orders)
            })
            .await;
        if let Err(error) = opened {
            return Err(self.lose(format!("{error:#}")).await);
        }
        let mut latest = self.latest.lock();
        if orders.seq >= latest.seq {
            (latest.seq, latest.head) = (orders.seq, orders.head.clone());
            self.grants.lend(&mut orders, &self.url);
            for order in &orders.orders {
                let stand_in = match &order.work {
                    Work::Turn(turn) => turn.stand_in.as_ref(),
                    Work::Interactive { stand_in, .. } => stand_in.as_ref(),
                    _ => None,
                };
                stand_in.inspect(|stand_in| self.transcript.conceal(&stand_in.key));
                if let Work::Push(commit) = &order.work
                    && latest.pushes.insert(order.id)
                {
                    tokio::spawn(self.clone().push(order.id, commit.clone()));
                }
            }
        }
        orders.orders.retain(|order| !matches!(order.work, Work::Push(_)));
        if !orders.workspace.services.is_empty() {
            let own = self.services_url();
            let text = serde_json::json!(orders).to_string();
            let text =
                text.replace(&services_host(self.launch.run), own.trim_start_matches("http://"));
            orders = serde_json::from_str(&text).map_err(anyhow::Error::from)?;
        }
        Ok(Json(Relayed { orders, git_url: format!("{}/git/{}/", self.url, self.fetch_key) }))
    }

    async fn push(self: Arc<Self>, order: InvocationId, commit: String) {
        let Ok(repositories) = self.repositories().await else { return };
        let news = match repositories.push(&commit).await {
            Ok(output) => News::Output { order, output },
            Err(error) => News::Error { order, reason: format!("{error:#}") },
        };
        if let Err(error) = self.tell(news).await {
            tracing::debug!(%error, "no orders came after a push");
        }
    }
}
