//! All that happens to a run, in one queue: from the live feed, or by polling where there is none.

use std::time::Duration;

use sprag_client::live::{Cursor, Socket};
use sprag_protocol::{
    RunId, api,
    transcript::{Event, live::Frame},
};
use tokio::{
    sync::{Mutex, mpsc, watch},
    task::JoinHandle,
    time::sleep,
};

use crate::{
    deployment::{Deployment, status_of},
    look,
};

const PING_EVERY: Duration = Duration::from_secs(3);
const POLL_EVERY: Duration = Duration::from_secs(1);
const BACKLOG: usize = 256;

pub enum Update {
    /// The run, the steps that led to it, and what was stored before them.
    Moved(Box<api::Run>, Vec<api::Step>, Vec<Event>),
    /// The next events of the transcript.
    Stored(Vec<Event>),
    /// Provisional events.
    Live(Vec<Event>),
    /// The deployment cannot be reached, and is being waited for.
    Trouble(String),
}

pub struct Updates {
    queue: mpsc::Receiver<anyhow::Result<Update>>,
    task: JoinHandle<()>,
}

struct Source {
    deployment: Deployment,
    run: RunId,
    queue: mpsc::Sender<anyhow::Result<Update>>,
    /// Locked until what moved it is in the queue, so that events are queued in order.
    cursor: Mutex<Cursor>,
    /// The highest `seq` that the feed has hinted at; absent while there is no connection.
    moved: watch::Sender<Option<u64>>,
}

impl Updates {
    /// From step `step` and event `event` on. The first update is the run as it stands.
    pub fn after(deployment: &Deployment, run: RunId, step: u64, event: u64) -> Self {
        let (sender, queue) = mpsc::channel(BACKLOG);
        let source = Source {
            deployment: deployment.clone(),
            run,
            queue: sender,
            cursor: Cursor(event).into(),
            moved: watch::Sender::new(None),
        };
        let task = tokio::spawn(async move {
            let Err(error) = tokio::select! {
                ended = source.follow_run(step) => ended,
                never = source.follow_transcript() => never,
            };
            let _ = source.queue.send(Err(error)).await;
        });
        Self { queue, task }
    }

    pub async fn next(&mut self) -> anyhow::Result<Update> {
        self.queue.recv().await.unwrap_or_else(|| Err(anyhow::anyhow!("the run was lost sight of")))
    }
}

impl Drop for Updates {
    fn drop(&mut self) {
        self.task.abort();
    }
}

type Forever = anyhow::Result<std::convert::Infallible>;

impl Source {
    async fn send(&self, update: Update) {
        let _ = self.queue.send(Ok(update)).await;
    }

    async fn follow_run(&self, mut step: u64) -> Forever {
        let (mut hints, mut seen, mut warned) = (self.moved.subscribe(), 0, false);
        loop {
            // An open poll keeps a local server up. Elsewhere it is billed, and hints do as well.
            if seen > 0 && !self.deployment.is_here() {
                let _ = hints.wait_for(|hint| hint.is_none_or(|seq| seq > seen)).await;
            }
            match self.read_run(seen, step).await {
                Ok(seq) => (seen, step, warned) = (seq, step.max(seq), false),
                Err(error) if !super::is_passing(&error) => return Err(error),
                Err(error) if !std::mem::replace(&mut warned, true) => {
                    self.send(Update::Trouble(format!("Waiting for the deployment: {error}"))).await
                }
                Err(_) => {}
            }
        }
    }

    async fn read_run(&self, seen: u64, step: u64) -> anyhow::Result<u64> {
        let run = super::poll(&self.deployment, self.run, seen).await?;
        let seq = run.seq;
        if seq > seen {
            let mut steps = match seq > step {
                true => look::steps(&self.deployment, self.run, step).await?,
                false => Vec::new(),
            };
            steps.retain(|step| step.seq <= seq);
            let mut cursor = self.cursor.lock().await;
            let events = self.catch_up(&mut cursor).await?;
            self.send(Update::Moved(Box::new(run), steps, events)).await;
        }
        Ok(seq)
    }

    async fn catch_up(&self, cursor: &mut Cursor) -> anyhow::Result<Vec<Event>> {
        let (path, after) = (format!("/v1/runs/{}/transcript", self.run), cursor.0.to_string());
        Ok(cursor.advance(self.deployment.list(&path, Some(after), usize::MAX).await?.items))
    }

    /// Its errors are left for the run's own poll to meet and tell of.
    async fn follow_transcript(&self) -> Forever {
        let mut has_feed = true;
        loop {
            if has_feed {
                match self.deployment.listen(self.run, PING_EVERY).await {
                    Ok(socket) => drop(self.listen(socket).await),
                    Err(error) => {
                        has_feed = status_of(&error).is_none() || super::is_passing(&error)
                    }
                }
            }
            if self.moved.send_replace(None).is_none() {
                sleep(POLL_EVERY).await;
            }
            let mut cursor = self.cursor.lock().await;
            match self.catch_up(&mut cursor).await {
                Ok(events) if !events.is_empty() => self.send(Update::Stored(events)).await,
                _ => {}
            }
        }
    }

    async fn listen(&self, mut socket: Socket) -> Forever {
        loop {
            match socket.next().await? {
                Frame::Moved { seq } => {
                    self.moved.send_modify(|known| *known = Some(seq).max(*known))
                }
                // These may be dropped, so a view that has fallen behind is spared them.
                Frame::Live { items } => drop(self.queue.try_send(Ok(Update::Live(items)))),
                frame => {
                    let mut cursor = self.cursor.lock().await;
                    let (events, request) = cursor.take(frame);
                    if !events.is_empty() {
                        self.send(Update::Stored(events)).await;
                    }
                    if let Some(request) = request {
                        socket.send(&request).await?;
                    }
                }
            }
        }
    }
}
