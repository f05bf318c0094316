//! Each producer's stream: masked, numbered, and with its fragments joined into messages.

use std::{collections::HashMap, mem::take};

use sprag_protocol::{
    Time,
    transcript::{Body, Event, MAX_EVENT, Progress, Role},
};

use super::masks::Masks;

/// Text is passed on in pieces of this many bytes, which fit in an event however they are escaped.
const PIECE: usize = 3 << 10;
/// A message that is this long as JSON is ended, and its text goes on in another.
const FULL_MESSAGE: usize = 20 << 10;

pub(super) struct Streams {
    pub masks: Masks,
    open: HashMap<String, Stream>,
    /// Outlives a stream, since an agent that has stopped can be prompted again.
    count: u64,
    /// What has come of it all, for the caller to take.
    pub out: Vec<Event>,
}

/// A producer that is in the middle of some text.
struct Stream {
    /// Its first fragment, without its text.
    first: Event,
    /// What may be the start of a secret.
    held: String,
    /// The masked text of its next message, and that text's length as JSON.
    message: (String, usize),
    latest: Time,
    /// Events that would split the message for no good reason.
    deferred: Vec<Event>,
    quiet: bool,
}

fn fragment(body: &mut Body) -> Option<&mut String> {
    match body {
        Body::Delta { text } | Body::Progress(Progress::Thinking { text }) => Some(text),
        _ => None,
    }
}

impl Streams {
    pub fn new(masks: Masks) -> Self {
        Self { masks, open: HashMap::new(), count: 0, out: Vec::new() }
    }

    pub fn hear(&mut self, mut event: Event) {
        let (producer, text) = (event.source.producer.clone(), fragment(&mut event.body).map(take));
        let aside = matches!(event.body, Body::Raw { .. } | Body::Progress(Progress::Usage { .. }));
        let mut stream = self.open.remove(&producer);
        if let Some(ended) = stream.take_if(|stream| {
            !aside && (stream.first.role, &stream.first.body) != (event.role, &event.body)
        }) {
            self.close(ended);
        }
        match (text, &mut stream) {
            (Some(text), stream) => {
                let at = event.at;
                let stream = stream.get_or_insert_with(|| Stream {
                    first: event,
                    held: String::new(),
                    message: Default::default(),
                    latest: at,
                    deferred: Vec::new(),
                    quiet: false,
                });
                stream.held.push_str(&text);
                (stream.latest, stream.quiet) = (at, false);
                self.release(stream, false);
            }
            (None, Some(stream)) => stream.deferred.push(event),
            (None, None) => self.whole(event),
        }
        self.open.extend(stream.map(|stream| (producer, stream)));
    }

    /// Makes messages of a program's whole lines, and of any text that has paused since the last call.
    pub fn tick(&mut self) {
        let mut open = take(&mut self.open);
        for stream in open.values_mut() {
            let text = &stream.message.0;
            if std::mem::replace(&mut stream.quiet, true) {
                self.message(stream, usize::MAX);
            } else if let Some(end) = text.rfind('\n').filter(|_| stream.first.role == Role::Tool) {
                self.message(stream, end + 1);
            }
        }
        self.open = open;
    }

    /// Ends every stream, since the sandbox is ending.
    pub fn finish(&mut self) {
        take(&mut self.open).into_values().for_each(|stream| self.close(stream));
    }

    fn close(&mut self, mut stream: Stream) {
        self.release(&mut stream, true);
        self.message(&mut stream, usize::MAX);
    }

    fn release(&mut self, stream: &mut Stream, ended: bool) {
        let text = self.masks.drain(&mut stream.held, ended);
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE));
            if matches!(stream.first.body, Body::Delta { .. }) {
                let size = json_size(piece);
                while stream.message.1 + size > FULL_MESSAGE {
                    let end = stream.message.0.rfind('\n').map_or(usize::MAX, |end| end + 1);
                    self.message(stream, end);
                }
                stream.message.0.push_str(piece);
                stream.message.1 += size;
            }
            let mut event = Event { at: stream.latest, ..stream.first.clone() };
            fragment(&mut event.body).expect("a stream starts with one").push_str(piece);
            self.emit(event);
        }
    }

    /// Makes a message of the stream's text up to `end`.
    fn message(&mut self, stream: &mut Stream, end: usize) {
        let (mut text, _) = take(&mut stream.message);
        let rest = text.split_off(end.min(text.len()));
        if !text.is_empty() {
            let body = Body::Message { text, by: None };
            self.emit(Event { body, at: stream.latest, ..stream.first.clone() });
        }
        take(&mut stream.deferred).into_iter().for_each(|event| self.whole(event));
        if !rest.is_empty() {
            // Watchers drop the deltas before a message, so they are sent what it left out again.
            let body = Body::Delta { text: rest.clone() };
            self.emit(Event { body, at: stream.latest, ..stream.first.clone() });
            stream.message = (rest.clone(), json_size(&rest));
        }
    }

    fn whole(&mut self, mut event: Event) {
        self.masks.mask(&mut event.body);
        self.emit(event);
    }

    fn emit(&mut self, mut event: Event) {
        self.count += 1;
        event.producer_seq = self.count;
        event.cut(MAX_EVENT);
        self.out.push(event);
    }
}

fn json_size(text: &str) -> usize {
    serde_json::to_vec(text).expect("text encodes").len()
}
