//! All that the two-pane view knows.

use std::collections::{HashMap, VecDeque};

use sprag_protocol::{
    InvocationId, Time, api,
    transcript::{Body, Event, Progress},
};

use super::{form::Form, rows::Rows};
use crate::{
    follow::{
        lifecycle::{Tracker, is_within},
        updates::Update,
    },
    look,
};

/// A flood of deltas is thinned to this many. The stored messages have it all.
const MOST_LIVE: usize = 2000;

pub struct Model {
    pub run: api::Run,
    pub rows: Rows,
    pub tracker: Tracker,
    /// The end of the transcript, as far back as has been asked for.
    pub stored: VecDeque<Event>,
    /// Provisional events, in the order of their producers' numbers.
    live: Vec<Event>,
    /// The `producer_seq` that each producer's stored events reach.
    reached: HashMap<String, u64>,
    /// The id of the row that a person chose. Without one, the view follows the work.
    pub chosen: Option<usize>,
    /// Lines from the bottom, and the last event that is shown while that is not 0.
    pub scroll: (usize, u64),
    /// The height of the right pane.
    pub page: usize,
    /// A diff or the help, over the whole screen.
    pub sheet: Option<Sheet>,
    pub form: Option<Form>,
    pub news: Option<String>,
    pub ended_at: Option<Time>,
}

pub struct Sheet {
    pub title: String,
    pub text: String,
    pub top: usize,
}

impl Model {
    pub fn new(run: api::Run, tail: Vec<Event>) -> Self {
        let mut model = Self {
            rows: Rows::new(run.started_at),
            run,
            tracker: Tracker::default(),
            stored: VecDeque::new(),
            live: Vec::new(),
            reached: HashMap::new(),
            chosen: None,
            scroll: (0, 0),
            page: 1,
            sheet: None,
            form: None,
            news: None,
            ended_at: None,
        };
        model.store(tail);
        model
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Moved(run, steps, events) => {
                self.store(events);
                let lifecycle = self.tracker.follow(&run, &steps);
                let last = lifecycle.last().map(|last| last.at).or(self.ended_at);
                self.ended_at = run.status.is_over().then(|| last.unwrap_or(run.started_at));
                lifecycle.into_iter().for_each(|one| self.rows.note(one));
                let fresh = steps.iter().filter(|step| step.seq > self.run.seq);
                self.news = fresh.flat_map(look::besides).last().or(self.news.take());
                if self.form.take_if(|form| form.is_stale(&run)).is_some() {
                    self.news = Some("The gate has moved on, so nothing was sent.".into());
                }
                // Nobody may approve one commit while looking at the diff of another.
                let unseen =
                    |gate: &api::Gate| gate.commit.is_some() && !self.run.gates.contains(gate);
                if run.gates.iter().any(unseen) && self.sheet.take().is_some() {
                    self.news = Some("There is another commit to review; d shows it.".into());
                }
                self.run = *run;
            }
            Update::Stored(events) => self.store(events),
            Update::Live(events) => {
                self.live.extend(events);
                self.live.sort_by_key(|event| event.producer_seq);
                self.live.drain(..self.live.len().saturating_sub(MOST_LIVE));
                self.store(Vec::new());
            }
            Update::Trouble(why) => self.news = Some(why),
        }
    }

    fn store(&mut self, events: Vec<Event>) {
        for event in events {
            self.reached.insert(event.source.producer.clone(), event.producer_seq);
            self.stored.push_back(event);
        }
        self.live
            .retain(|event| self.reached.get(&event.source.producer) < Some(&event.producer_seq));
    }

    /// The provisional events, with fragments joined, and dropped once their producer says more.
    pub fn provisional(&self) -> Vec<Event> {
        let mut shown: Vec<Event> = Vec::new();
        for event in &self.live {
            let last = shown.iter().rposition(|one| one.source.producer == event.source.producer);
            let open = last.filter(|last| shown[*last].body.is_fleeting());
            match (open.map(|open| &mut shown[open].body), &event.body) {
                (Some(Body::Delta { text }), Body::Delta { text: more })
                | (
                    Some(Body::Progress(Progress::Thinking { text })),
                    Body::Progress(Progress::Thinking { text: more }),
                ) => text.push_str(more),
                _ => {
                    open.map(|open| shown.remove(open));
                    shown.push(event.clone());
                }
            }
        }
        shown
    }

    /// The index of the row that the right pane shows.
    pub fn selected(&self) -> usize {
        let rows = &self.rows;
        let chosen = self.chosen.and_then(|id| rows.0.iter().position(|row| row.id == id));
        let forked = || rows.0.iter().position(|row| row.parallel && row.ended.is_none());
        let work = match &self.run.turns[..] {
            _ if self.run.status.is_over() || !self.run.gates.is_empty() => None,
            [turn] => rows.running(&turn.state),
            _ => forked().or_else(|| rows.running(self.run.states.first()?)),
        };
        chosen.or(work).unwrap_or(0)
    }

    pub fn choose(&mut self, index: usize) {
        self.chosen = Some(self.rows.0[index.min(self.rows.0.len() - 1)].id);
        self.scroll.0 = 0;
    }

    pub fn scroll_by(&mut self, up: isize) {
        match &mut self.sheet {
            Some(sheet) => sheet.top = sheet.top.saturating_add_signed(-up),
            None => {
                if self.scroll.0 == 0 {
                    self.scroll.1 = self.stored.back().map_or(0, |event| event.seq);
                }
                self.scroll.0 = self.scroll.0.saturating_add_signed(up);
                if self.scroll.0 > 0 {
                    self.chosen = Some(self.rows.0[self.selected()].id);
                }
            }
        }
    }

    /// The one open turn at, around or inside the selected row; else the only one that there is.
    pub fn turn(&self) -> Result<InvocationId, &'static str> {
        let state = &self.rows.0[self.selected()].state;
        let near =
            |turn: &&api::Turn| is_within(state, &turn.state) || is_within(&turn.state, state);
        match (&self.run.turns[..], &self.run.turns.iter().filter(near).collect::<Vec<_>>()[..]) {
            ([], _) => Err("No agent is working."),
            ([only], _) | (_, &[only]) => Ok(only.id),
            _ => Err("Several agents are working; choose one's row first."),
        }
    }

    /// The gate at or inside the selected row; else the first that is open.
    pub fn gate(&self) -> Option<&api::Gate> {
        let (gates, state) = (&self.run.gates, &self.rows.0[self.selected()].state);
        gates.iter().find(|gate| is_within(&gate.id, state)).or(gates.first())
    }
}
