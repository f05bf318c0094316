//! The harness's end of a pick channel. It has a secret of its own, and dies with its attempt.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State, rejection::JsonRejection},
    http::StatusCode,
    routing::{get, post},
};
use sprag_client::Error;
use sprag_protocol::{
    InvocationId,
    api::MAX_BODY,
    runner::Runner,
    sandbox::{News, Turn},
    turn::{Notice, Pick, Receipt},
};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard, SetOnce, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::{Harness, runaway::Calls, volume::Cell};
use crate::{
    channel::{Choice, SECRET_VARIABLE, URL_VARIABLE},
    loopback::{self, Failure, Server},
};

/// Why an agent must be stopped, short of its order being withdrawn.
#[derive(Clone, Debug)]
pub(super) enum Verdict {
    TurnComplete,
    RanAway(String),
}

pub(super) struct Picks {
    harness: Arc<Harness>,
    turn: InvocationId,
    /// A program's calls are not seen, so an answer that it is given counts as heard.
    by_command: bool,
    /// Locked while the run is being told anything about this turn, which keeps that in order.
    sequence: Arc<Mutex<Sequence>>,
    pub answers: watch::Sender<Answers>,
    /// Closes the calls that are waiting, since not every agent says when it gives one up.
    cut: Notify,
    closed: CancellationToken,
    pub verdict: SetOnce<Verdict>,
}

/// What the agent is still owed.
#[derive(Default)]
pub(super) struct Answers {
    /// How many picks have not had their receipts.
    pub awaited: usize,
    /// Those that came when their calls were gone.
    pub unheard: Vec<Notice>,
    /// Those given to calls that have not been seen to end. A cancel may yet lose them.
    handed: Vec<Notice>,
    /// The picks whose answers reached the model, until the run is told so.
    heard: Vec<u32>,
}

pub(super) struct Sequence {
    made: u32,
    /// For a runner whose only visible calls are its picks.
    calls: Option<Calls>,
    closed: bool,
}

/// Held until the run knows that the agent has its prompt, so that no pick arrives before that.
pub(super) type Unprompted = OwnedMutexGuard<Sequence>;

impl Picks {
    /// Opens a channel, and tells `cell` where it is.
    pub async fn open(
        harness: Arc<Harness>,
        id: InvocationId,
        turn: &Turn,
        cell: &mut Cell,
    ) -> std::io::Result<(Arc<Self>, Server, Unprompted)> {
        let by_command = matches!(turn.brief.runner, Runner::Command(_));
        let calls = by_command.then(Calls::default);
        let sequence = Arc::new(Mutex::new(Sequence { made: turn.picks, calls, closed: false }));
        let unprompted = sequence.clone().lock_owned().await;
        let picks = Arc::new(Self {
            harness,
            turn: id,
            by_command,
            sequence,
            answers: watch::Sender::default(),
            cut: Notify::new(),
            closed: CancellationToken::new(),
            verdict: SetOnce::new(),
        });
        let ((listener, url), secret) = (loopback::listen().await?, loopback::new_secret());
        let routes =
            Router::new().route("/menu", get(Json(turn.menu.clone()))).route("/picks", post(pick));
        let routes = loopback::guard(
            routes.layer(DefaultBodyLimit::max(MAX_BODY)).with_state(picks.clone()),
            &secret,
        );
        cell.set([(URL_VARIABLE, url), (SECRET_VARIABLE, secret)]);
        Ok((picks, Server::start(listener, routes), unprompted))
    }

    /// Whether the agent has just had, or is about to have, a receipt that it should get to read.
    pub fn owes_a_moment(&self) -> bool {
        self.answers.borrow().awaited > 0
            || matches!(self.verdict.get(), Some(Verdict::TurnComplete))
    }

    /// Keeps picks back until the run has been told of a further prompt.
    pub async fn hold_back(&self) -> Unprompted {
        self.sequence.clone().lock_owned().await
    }

    /// Ends the calls that wait for an answer. Their picks stand.
    pub fn cut_short(&self) {
        self.cut.notify_waiters();
        self.answers.send_modify(|answers| answers.unheard.append(&mut answers.handed));
    }

    /// Notes that the answers given so far have reached the model.
    pub fn delivered(self: &Arc<Self>) {
        let any = self.answers.send_if_modified(|Answers { handed, heard, .. }| {
            heard.extend(handed.drain(..).map(|notice| notice.receipt.pick));
            !heard.is_empty()
        });
        if any {
            let picks = self.clone();
            tokio::spawn(async move { picks.report_heard(&*picks.sequence.lock().await).await });
        }
    }

    async fn report_heard(&self, sequence: &Sequence) {
        let mut heard = Vec::new();
        self.answers.send_modify(|answers| heard = std::mem::take(&mut answers.heard));
        for pick in heard.into_iter().filter(|_| !sequence.closed) {
            self.harness.report(self.turn, News::Heard { order: self.turn, pick }).await;
        }
    }

    /// Refuses further picks, once any that is on its way has arrived.
    pub async fn close(&self) {
        if let Some(mut sequence) =
            self.harness.ending.run_until_cancelled(self.sequence.lock()).await
        {
            self.report_heard(&sequence).await;
            sequence.closed = true;
        }
        self.closed.cancel();
    }

    /// Sees a pick through to its answer, which goes to `call` or, if that is gone, to `unheard`.
    async fn settle(
        self: Arc<Self>,
        choice: Choice,
        call: oneshot::Sender<Result<Receipt, Error>>,
    ) {
        self.delivered();
        let event = choice.event.clone();
        let result = match self.send(choice).await {
            Ok(receipt) if receipt.outstanding => {
                let answer = self.harness.link.answer(self.turn, receipt.pick);
                let Some(result) = self.closed.run_until_cancelled(answer).await else { return };
                result
            }
            result => result,
        };
        let receipt = result.as_ref().ok().cloned();
        if receipt.as_ref().is_some_and(|receipt| receipt.turn_complete) {
            let _ = self.verdict.set(Verdict::TurnComplete);
        }
        let receipt = receipt.filter(|receipt| receipt.moved && !receipt.turn_complete);
        let handed = call.send(result).is_ok();
        self.answers.send_modify(|answers| {
            answers.awaited -= 1;
            let notice = receipt.map(|receipt| Notice { event, receipt });
            match handed {
                true => answers.handed.extend(notice.filter(|notice| notice.receipt.is_news())),
                false => answers.unheard.extend(notice),
            }
        });
        if self.by_command {
            self.delivered();
        }
    }

    async fn send(&self, Choice { event, data }: Choice) -> Result<Receipt, Error> {
        let mut sequence = self.sequence.lock().await;
        self.report_heard(&sequence).await;
        let pick = sequence.made + 1;
        let over = |why: String| Receipt {
            turn_complete: true,
            ..Receipt::refusal(pick, why, Vec::new())
        };
        if sequence.closed || self.verdict.initialized() {
            return Ok(over("the turn is over".into()));
        }
        let mut looking = self.harness.looking.lock().await;
        let checkout = match self.harness.look(&mut looking).await {
            Ok(checkout) => checkout,
            Err(error) => {
                return Ok(Receipt::refusal(
                    pick,
                    format!("mend the git checkout first; it cannot be read: {error:#}"),
                    Vec::new(),
                ));
            }
        };
        let call = format!(
            "{event} {} at {}",
            serde_json::json!(data),
            checkout.head.as_deref().unwrap_or("no commit")
        );
        if let Some(Err(why)) = sequence.calls.as_mut().map(|calls| calls.count(call)) {
            let _ = self.verdict.set(Verdict::RanAway(why.clone()));
            return Ok(Receipt::refusal(
                pick,
                format!("the agent is being stopped: {why}"),
                Vec::new(),
            ));
        }
        match self
            .harness
            .link
            .pick(self.turn, &Pick { pick, event, data, checkout: Some(checkout) })
            .await
        {
            Err(Error::Refused(problem)) if [400, 413, 422].contains(&problem.status) => {
                Ok(Receipt::refusal(pick, problem.detail, problem.allowed))
            }
            Err(Error::Refused(problem)) if [409, 410].contains(&problem.status) => {
                Ok(over(problem.detail))
            }
            result => result.inspect(|_| sequence.made = pick),
        }
    }
}

/// An agent that hangs up drops this, so its answer is not acknowledged and becomes a notice.
async fn pick(
    State(picks): State<Arc<Picks>>,
    choice: Result<Json<Choice>, JsonRejection>,
) -> Result<Json<Receipt>, Failure> {
    let Json(choice) = choice.map_err(|why| match why.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::new(
            why.status(),
            format!("a pick's data is limited to {} MiB", MAX_BODY >> 20),
        ),
        status => Failure::new(status, why.body_text()),
    })?;
    let (call, answer) = oneshot::channel();
    picks.answers.send_modify(|answers| answers.awaited += 1);
    // Spawned, since a pick that is half sent would leave its number in doubt.
    tokio::spawn(picks.clone().settle(choice, call));
    let gone = |why| Failure::new(StatusCode::CONFLICT, why);
    tokio::select! {
        biased;
        answer = answer => Ok(Json(answer.map_err(|_| gone("the turn is over"))??)),
        () = picks.cut.notified() => {
            Err(gone("the call was interrupted; the pick stands, and its answer will come as a notice"))
        }
    }
}
