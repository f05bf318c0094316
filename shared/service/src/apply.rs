//! Load, step, save.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::http::StatusCode;
use sprag_chart::{Definition, encoded};
use sprag_protocol::{RunId, Time};
use sprag_run::{Input, Known, Moved, Refusal, Run, Task, step};
use sprag_store::{Listed, Room, RunItem, Saved};
use tracing::Instrument;

use crate::{
    Error, Service, Snapshot,
    alarm::Owed,
    cache::LARGEST_CACHED,
    snapshot::{Loaded, no_run},
};

const MOST_RACES: u32 = 12;
const FIRST_BACK_OFF: Duration = Duration::from_millis(2);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(400);

/// Bounds what one request does for a chart whose timers are always overdue.
const MOST_TIMERS: u32 = 32;

/// One request's work on one run.
pub(crate) struct Session {
    pub service: Service,
    pub id: RunId,
    /// The run as this request last saw it.
    pub loaded: Option<Arc<Loaded>>,
    /// Whether that was read or written by this request.
    current: bool,
    pub known: Known,
    /// Outbox entries that this request holds the lease of.
    pub tasks: VecDeque<Task>,
    pub alarm: Owed,
}

impl Service {
    /// Applies an input to a run, and performs what that leaves in its outbox.
    ///
    /// `known` holds the input's large values. Once this returns, the step is on disk. After an
    /// error it may be, so callers send the same input again.
    pub async fn apply(&self, id: RunId, input: Input, known: Known) -> Result<Snapshot, Error> {
        let mut session = self.session(id, known);
        self.uninterrupted(id, async move {
            let moved = session.apply(&input).await;
            session.finish(moved).await
        })
        .await
    }

    pub(crate) fn session(&self, id: RunId, known: Known) -> Session {
        let (loaded, current, tasks, alarm) = Default::default();
        Session { service: self.clone(), id, loaded, current, known, tasks, alarm }
    }

    /// Runs `work` to its end even if the caller hangs up, which would otherwise leave a leased
    /// task waiting for its lease to end.
    pub(crate) async fn uninterrupted<T: Send + 'static>(
        &self,
        id: RunId,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let done = tokio::spawn(work.instrument(tracing::info_span!("run", %id))).await;
        done.unwrap_or_else(|why| {
            Err(Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the step crashed: {why}")))
        })
    }

    /// When `wake` should next look at a run. Moving that costs two writes, so a look at a running
    /// sandbox that is still to come stays where it is.
    pub(crate) fn due_at(&self, run: &Run, stored: Option<Time>, now: Time) -> Option<Time> {
        let watched = self.parts.driver.as_ref().zip(run.newest_sandbox());
        let patrol = watched
            .map(|(driver, since)| now + driver.patrol((now - since).to_std().unwrap_or_default()));
        let patrol = patrol.map(|next| {
            stored.filter(|stored| *stored > now).map_or(next, |stored| stored.min(next))
        });
        run.due_at().into_iter().chain(patrol).min()
    }
}

impl Session {
    /// Fires the overdue timers, then takes one step. Says whether that moved the run.
    pub async fn apply(&mut self, input: &Input) -> Result<bool, Error> {
        let moved = self.take_steps(input).await;
        self.set_alarm().await;
        moved
    }

    async fn take_steps(&mut self, input: &Input) -> Result<bool, Error> {
        let (mut races, mut timers, mut outgrown) = (0, 0, None);
        // Only `wake` keeps up with timers that fall due meanwhile, or a quick one would starve callers.
        let arrived = (!matches!(input, Input::Wake { .. })).then(|| self.service.now());
        let _turn = self.service.waiters.turn_at(self.id).await;
        if !self.current {
            self.loaded = self.service.cache.runs.get(&self.id);
        }
        loop {
            let loaded = self.current().await?;
            let now = self.service.now();
            let timer = loaded
                .run
                .overdue_timer(arrived.unwrap_or(now))
                .filter(|_| timers < MOST_TIMERS)
                .map(|id| Input::Timer { id });
            let first = outgrown.take().or(timer);
            let next = first.as_ref().unwrap_or(input);
            match step(&loaded.definition, Some(&loaded.run), next, now, &mut self.known) {
                Err(Refusal::Needs(need)) => {
                    self.service.supply(&loaded, need, &mut self.known).await?
                }
                Ok(Some(moved)) => {
                    let definition = self
                        .known
                        .definitions
                        .get(&moved.run.definition)
                        .unwrap_or(&loaded.definition);
                    if let (Input::Timer { .. }, Some(due)) = (next, loaded.run.due_at()) {
                        tracing::info!(target: "metric", timer_lateness_ms = (now - due).num_milliseconds());
                    }
                    match self.save(Some(&loaded), definition.clone(), moved).await {
                        Ok(Saved::Yes) if first.is_some() => timers += 1,
                        Ok(Saved::Yes) => return Ok(true),
                        Ok(Saved::Raced) => self.back_off(&mut races).await?,
                        // Nobody can be refused, and the same input would come for ever.
                        Err(error) if too_large(&error, next, &loaded.run) => {
                            let reason = format!("the run has grown too large: {error}");
                            outgrown = Some(Input::Outgrown { reason });
                        }
                        Err(error) => return Err(error),
                    }
                }
                // No write vouches for a remembered copy here, so the answer needs a read.
                _ if !self.current => self.loaded = None,
                Ok(None) => return Ok(false),
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }

    /// The run as this request last saw it, or else as it is now.
    pub async fn current(&mut self) -> Result<Arc<Loaded>, Error> {
        match self.loaded.clone() {
            Some(loaded) => Ok(loaded),
            None => self.reload().await,
        }
    }

    pub async fn reload(&mut self) -> Result<Arc<Loaded>, Error> {
        let loaded =
            self.service.load(self.id).await?.ok_or_else(|| no_run(&self.id.to_string()))?;
        self.known.settled.retain(|_, settled| settled.is_some());
        self.current = true;
        Ok(self.loaded.insert(loaded).clone())
    }

    async fn back_off(&mut self, races: &mut u32) -> Result<(), Error> {
        tracing::info!(target: "metric", lost_races = 1);
        *races += 1;
        if *races > MOST_RACES {
            return Err(Error::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too many callers are moving this run; send the same request again",
            ));
        }
        match (self.service.parts.jitter)(LONGEST_BACK_OFF.min(FIRST_BACK_OFF * (1 << *races))) {
            Duration::ZERO => tokio::task::yield_now().await,
            wait => tokio::time::sleep(wait).await,
        }
        self.loaded = None;
        Ok(())
    }

    /// Writes a step's large values and any full page, and then the step.
    pub async fn save(
        &mut self,
        before: Option<&Loaded>,
        definition: Arc<Definition>,
        moved: Moved,
    ) -> Result<Saved, Error> {
        let Moved { run, encoded: state, entry, tasks } = moved;
        let (service, id) = (self.service.clone(), self.id);
        let (store, cache) = (&service.parts.store, &service.cache);
        for (digest, value) in self.known.values.take_made() {
            let key = (id, digest);
            if cache.values.get(&key).is_none() {
                let json = encoded(&value);
                store.put_value(id, &key.1, &json).await?;
                if json.len() <= LARGEST_CACHED {
                    cache.values.put(key, value);
                }
            }
        }
        let awake = |run: &Run| run.running_sandboxes().next().is_some();
        let has_sandbox = awake(&run) || before.is_some_and(|loaded| awake(&loaded.run));
        if let Some(before) = before {
            before.page(store).await?;
        }
        let before = before.map(|loaded| &loaded.item);
        let tail = RunItem::next_tail(before, &encoded(&entry));
        let due_at = service.due_at(&run, before.and_then(|item| item.due_at), entry.at);
        let item = RunItem { id, seq: run.seq, state, tail, due_at };
        let ends = run.status().is_over() || matches!(entry.input, Input::Retry { .. });
        let room = if ends { Room::All } else { Room::Usual };
        let saved = self.write(before, Loaded::new(run, item, definition), room).await?;
        if saved == Saved::Yes {
            tracing::info!(target: "metric", steps = 1);
            tracing::debug!(seq = entry.seq, states = ?entry.states, "stepped");
            self.known
                .settled
                .extend(entry.settled.into_iter().map(|settled| (settled.name, Some(settled))));
            self.tasks.extend(tasks);
            self.page_ahead();
            service.announce(id, entry.seq, has_sandbox).await;
        }
        Ok(saved)
    }

    /// A server that remembers the run writes its page now, so that the next step need not wait for
    /// that. Should this fail, that step writes it.
    fn page_ahead(&self) {
        let is_due = |loaded: &&Arc<Loaded>| loaded.item.is_tail_full() && self.remembers(loaded);
        if let Some(loaded) = self.loaded.as_ref().filter(is_due).cloned() {
            let store = self.service.parts.store.clone();
            tokio::spawn(async move { loaded.page(&store).await });
        }
    }

    fn remembers(&self, loaded: &Loaded) -> bool {
        self.service.parts.warm && loaded.run.expires_at().is_none()
    }

    /// The conditional write.
    pub async fn write(
        &mut self,
        before: Option<&RunItem>,
        after: Loaded,
        room: Room,
    ) -> Result<Saved, Error> {
        let (parts, runs) = (&self.service.parts, &self.service.cache.runs);
        runs.forget(&self.id);
        let expected = before.map_or(0, |item| item.seq);
        let (Loaded { run, definition, .. }, status) = (&after, after.run.status().to_string());
        let listed = Listed {
            workflow: &definition.root().name,
            status: &status,
            started_at: run.started_at,
            waiting_since: run.waiting_since,
        };
        let saved = parts.store.save(&after.item, expected, listed, room).await?;
        if saved == Saved::Yes {
            self.alarm = self.alarm.after(before, &after, self.service.now());
            let after = Arc::new(after);
            if self.remembers(&after) {
                runs.put(self.id, after.clone());
            }
            (self.loaded, self.current) = (Some(after), true);
        }
        Ok(saved)
    }

    /// Performs the leased tasks, which timers may have left even where the input was refused.
    pub async fn finish(mut self, moved: Result<bool, Error>) -> Result<Snapshot, Error> {
        self.set_alarm().await;
        self.perform().await;
        let moved = moved?;
        let loaded = self.current().await?;
        Ok(Snapshot { service: self.service, loaded, known: self.known, moved })
    }
}

/// Whether a step could not be stored for its size, and the run must fail for that.
fn too_large(error: &Error, input: &Input, run: &Run) -> bool {
    error.status() == StatusCode::UNPROCESSABLE_ENTITY
        && !(input.is_request()
            || matches!(input, Input::Outgrown { .. })
            || run.status().is_over())
}
