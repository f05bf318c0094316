//! The left pane: one row for each time that a state or step ran.

use sprag_protocol::{Time, transcript::Event, usage::Usage};

use crate::follow::lifecycle::{Change, Lifecycle, is_below, is_within, parent};

pub struct Row {
    /// Stays as rows are put in above it.
    pub id: usize,
    pub state: String,
    pub started: Time,
    pub ended: Option<(Time, Change)>,
    /// When its state was next started, if it has been.
    superseded: Option<Time>,
    /// Whether its state had not run before, so that all earlier events are its own.
    first: bool,
    pub parallel: bool,
}

/// In the order of an outline. The first is the run itself.
pub struct Rows(pub Vec<Row>);

impl Rows {
    pub fn new(started: Time) -> Self {
        let mut rows = Self(Vec::new());
        rows.start(String::new(), started);
        rows
    }

    pub fn note(&mut self, Lifecycle { change, state, at, .. }: Lifecycle) {
        let open = self.running(&state);
        match (change, open) {
            (Change::Start, _) => _ = self.start(state, at),
            (Change::Cached, _) => self.start(state, at).ended = Some((at, Change::Cached)),
            (Change::Parallel { .. }, Some(index)) => self.0[index].parallel = true,
            (end, Some(index)) => self.0[index].ended = Some((at, end)),
            (_, None) => {}
        }
    }

    pub fn running(&self, state: &str) -> Option<usize> {
        self.0.iter().rposition(|row| row.state == state && row.ended.is_none())
    }

    fn start(&mut self, state: String, started: Time) -> &mut Row {
        let last = self.0.iter_mut().rfind(|row| row.state == state);
        let first = last.map(|last| last.superseded = Some(started)).is_none();
        let index = self
            .running(parent(&state))
            .map_or(self.0.len(), |above| above + 1 + self.below(above).len());
        let id = self.0.len();
        let row = Row { id, state, started, ended: None, superseded: None, first, parallel: false };
        self.0.insert(index, row);
        &mut self.0[index]
    }

    /// The rows inside the one at `index`.
    pub fn below(&self, index: usize) -> &[Row] {
        let (outer, after) = (&self.0[index].state, &self.0[index + 1..]);
        &after[..after.iter().take_while(|row| is_below(&row.state, outer)).count()]
    }
}

impl Row {
    pub fn name(&self) -> &str {
        self.state.rsplit('.').next().unwrap_or_default()
    }

    pub fn depth(&self) -> usize {
        self.state.split_terminator('.').count()
    }

    pub fn ms(&self, now: Time) -> u64 {
        let end = self.ended.as_ref().map_or(now, |(at, _)| *at);
        (end - self.started).num_milliseconds().max(0) as u64
    }

    /// What it used, once it has ended.
    pub fn usage(&self) -> Option<Usage> {
        match self.ended.as_ref()?.1 {
            Change::Complete(totals)
            | Change::Failed { totals, .. }
            | Change::Cancelled(totals) => Some(totals.usage),
            _ => None,
        }
    }

    /// Its own events and those of the states inside it; and, of the states around it, those that
    /// came while it ran.
    pub fn shows(&self, event: &Event) -> bool {
        let state = event.source.state.as_deref().unwrap_or_default();
        if is_within(state, &self.state) {
            (self.first || self.started <= event.at)
                && self.superseded.is_none_or(|next| event.at < next)
        } else {
            is_below(&self.state, state)
                && self.started <= event.at
                && self.ended.as_ref().is_none_or(|(end, _)| event.at <= *end)
        }
    }
}
