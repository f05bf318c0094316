//! What is said on a run's subjects. It may come early, late, twice or out of order, so each
//! thing is kept until it can be used, or until it is certain that it cannot.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_chart::{Stored, digest, unknown};
use sprag_protocol::{
    Object, Time, api,
    github::{Subject, WhyNot},
    steer::{Action, Message},
};

use crate::{Effect, Refusal, outbox::Lane, run::Halted, step::Stepper};

const MOST_SEEN: usize = 32;
const MOST_KEPT: usize = 16;
const MOST_REPLIES: usize = 16;

/// Something from GitHub whose author may say it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    /// Its delivery's id.
    pub delivery: String,
    /// Where it was said.
    pub on: Subject,
    /// Who said it.
    pub author: String,
    /// When, by GitHub's clock.
    pub at: Time,
    /// What a gate's mapping would call it.
    pub signal: String,
    /// The word after `/sprag`, which is then all that it means.
    pub command: Option<String>,
    /// The commit that it is about.
    pub commit: Option<String>,
    /// What a mapping sees as `event`: an object, with any words in `text`.
    pub fields: Stored,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Inbox {
    /// The latest deliveries. The table remembers the rest.
    seen: Vec<String>,
    /// Each with the last visit there had been when it came.
    kept: Vec<(Heard, u64)>,
    /// The latest commits that have been under review, shortened.
    commits: Vec<String>,
    /// When each reviewer last gave a verdict.
    verdicts: Vec<(String, Time)>,
}

/// What to do with something that is kept.
enum Fate {
    Wait,
    Used,
    Moot,
    Refused(WhyNot),
}

fn push_latest<T>(list: &mut Vec<T>, item: T) {
    list.drain(..(list.len() + 1).saturating_sub(MOST_SEEN));
    list.push(item);
}

impl Heard {
    fn is_verdict(&self) -> bool {
        self.command.is_none()
            && ["review.approved", "review.changes_requested"].contains(&self.signal.as_str())
    }

    fn is_check(&self) -> bool {
        self.signal.starts_with("checks.")
    }

    /// Whether a person is waiting for something to come of it.
    fn is_owed_a_reply(&self) -> bool {
        self.is_verdict() || self.command.is_some()
    }
}

impl Stepper<'_> {
    /// Notes a delivery, and says whether it is new.
    pub fn first_sight(&mut self, delivery: &str) -> bool {
        let (short, seen) =
            (digest(delivery.as_bytes())[..10].to_owned(), &mut self.run.github.inbox.seen);
        (!seen.contains(&short)).then(|| push_latest(seen, short)).is_some()
    }

    pub fn hear(&mut self, heard: &Heard) -> Result<(), Refusal> {
        if !self.first_sight(&heard.delivery) {
            return Ok(());
        }
        let inbox = &mut self.run.github.inbox;
        let dismissed = heard.signal == "review.dismissed";
        if heard.is_verdict() || dismissed {
            if inbox.verdicts.iter().any(|(author, at)| *author == heard.author && *at > heard.at) {
                self.refuse(heard, WhyNot::Overtaken);
                return Ok(());
            }
            inbox.verdicts.retain(|(author, _)| *author != heard.author);
            push_latest(&mut inbox.verdicts, (heard.author.clone(), heard.at));
            inbox.kept.retain(|(kept, _)| !(kept.is_verdict() && kept.author == heard.author));
        } else if heard.is_check() {
            inbox.kept.retain(|(kept, _)| !(kept.is_check() && kept.commit == heard.commit));
        }
        if dismissed || heard.signal == "checks.pending" {
            return Ok(());
        }
        inbox.kept.push((heard.clone(), self.run.visits));
        if inbox.kept.len() > MOST_KEPT {
            let (oldest, _) = inbox.kept.remove(0);
            self.refuse(
                &oldest,
                WhyNot::Refused("too much was said while the run was busy".into()),
            );
        }
        Ok(())
    }

    fn refuse(&mut self, heard: &Heard, why: WhyNot) {
        self.feed.push(
            json!({ "type": "github", "by": heard.author, "signal": heard.signal, "ignored": why }),
        );
        if heard.is_owed_a_reply() && self.run.outbox.count(Lane::Replies) < MOST_REPLIES {
            self.run
                .outbox
                .add(Effect::Say { on: heard.on.clone(), to: heard.author.clone(), why }, self.now);
        }
    }

    /// Settles one thing that is kept, oldest first, and says whether there was one.
    pub fn use_what_was_heard(&mut self) -> Result<bool, Refusal> {
        if self.run.subject().is_some() {
            let commits = &mut self.run.github.inbox.commits;
            for commit in self.run.gates.iter().filter_map(|gate| gate.commit.as_ref()?.get(..12)) {
                if commits.iter().all(|earlier| earlier != commit) {
                    push_latest(commits, commit.to_owned());
                }
            }
        }
        for index in 0..self.run.github.inbox.kept.len() {
            let (before, told) = (self.run.clone(), (self.feed.len(), self.settled.len()));
            let (heard, visits) = self.run.github.inbox.kept.remove(index);
            let fate = match self.try_to_use(&heard, visits) {
                Err(Refusal::Invalid { cause: why, .. } | Refusal::Conflict(why)) => {
                    Fate::Refused(WhyNot::Refused(why))
                }
                fate => fate?,
            };
            if !matches!(fate, Fate::Used) {
                *self.run = before;
                self.feed.truncate(told.0);
                self.settled.truncate(told.1);
                if matches!(fate, Fate::Wait) {
                    continue;
                }
                self.run.github.inbox.kept.remove(index);
            }
            if let Fate::Refused(why) = fate {
                self.refuse(&heard, why);
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn try_to_use(&mut self, heard: &Heard, visits: u64) -> Result<Fate, Refusal> {
        if !self.run.is_active() {
            return Ok(if heard.is_owed_a_reply() {
                Fate::Refused(WhyNot::Ended)
            } else {
                Fate::Moot
            });
        }
        let fields: Object = self.known.values.decode(&heard.fields)?;
        let text = fields.get("text").and_then(Value::as_str).unwrap_or_default();
        if let Some(word) = &heard.command {
            return self.obey(heard, word, text, visits);
        }
        let commit = heard.commit.as_deref().filter(|_| heard.is_verdict() || heard.is_check());
        let is_head = |commit: &str| {
            self.run.machine.workspaces.iter().any(|one| one.head.as_deref() == Some(commit))
        };
        let was_reviewed = |commit: &str| {
            self.run.github.inbox.commits.iter().any(|short| commit.starts_with(short))
        };
        match (commit, heard.commit.as_deref()) {
            (Some(commit), _) if was_reviewed(commit) && !is_head(commit) => {
                return Ok(if heard.is_check() {
                    Fate::Moot
                } else {
                    Fate::Refused(WhyNot::EarlierCommit(commit.to_owned()))
                });
            }
            (_, Some(pushed))
                if heard.signal == "pushed" && (is_head(pushed) || was_reviewed(pushed)) =>
            {
                return Ok(Fate::Moot);
            }
            _ => {}
        }
        for (index, gate) in self.run.gates.clone().iter().enumerate() {
            let (place, id) = self.run.locate(self.definition, gate);
            if commit.zip(gate.commit.as_deref()).is_none_or(|(named, shown)| named == shown)
                && let Some((event, data)) = self.run.machine.signal(
                    self.definition,
                    &self.known.values,
                    place,
                    &heard.signal,
                    &fields,
                )?
            {
                match self.send_through(
                    index,
                    format!("github:{}", heard.author),
                    &event,
                    data,
                    None,
                ) {
                    // A check can come before the gate has a use for it.
                    Err(Refusal::Conflict(_)) if heard.is_check() => return Ok(Fate::Wait),
                    sent => sent?,
                }
                return Ok(self.used(heard, &id, &event));
            }
        }
        Ok(match heard.signal.as_str() {
            "closed" | "merged" => self.cancel_for(heard),
            "comment" | "review.commented"
                if text.trim().is_empty() || self.run.open_turns().count() != 1 =>
            {
                Fate::Moot
            }
            "comment" | "review.commented" => {
                let (key, by) =
                    (digest(heard.delivery.as_bytes()), format!("github:{}", heard.author));
                let text = self.known.values.encode(&text)?;
                self.intervene(Action::Message, None, Message { key, by, text, interrupt: false })?;
                Fate::Used
            }
            _ => Fate::Wait,
        })
    }

    fn used(&mut self, heard: &Heard, gate: &str, event: &str) -> Fate {
        self.feed.push(json!({ "type": "github", "by": heard.author, "signal": heard.signal, "gate": gate, "event": event }));
        Fate::Used
    }

    fn cancel_for(&mut self, heard: &Heard) -> Fate {
        self.feed.push(json!({ "type": "github", "by": heard.author, "signal": heard.signal, "cancelled": true }));
        self.run.halted = Some(Halted::Cancelled);
        Fate::Used
    }

    /// `/sprag EVENT text` answers only a visit that was announced before it was written.
    fn obey(
        &mut self,
        heard: &Heard,
        word: &str,
        text: &str,
        visits: u64,
    ) -> Result<Fate, Refusal> {
        let gates = self.run.gates(self.definition, &self.known.values)?;
        let named = |one: &&api::Event| one.event.to_lowercase() == word;
        let found = gates
            .iter()
            .enumerate()
            .find_map(|(index, gate)| Some((index, gate, gate.accepts.iter().find(named)?)));
        let Some((index, gate, api::Event { event, schema, .. })) = found else {
            let offered = gates.iter().flat_map(|gate| &gate.accepts).map(|one| one.event.as_str());
            return Ok(match word {
                "cancel" => self.cancel_for(heard),
                _ if gates.is_empty() => Fate::Refused(WhyNot::NoGate),
                _ => Fate::Refused(WhyNot::Refused(unknown(
                    "command",
                    word,
                    offered.chain(["cancel"]),
                ))),
            });
        };
        match self.run.github.announced.iter().find(|(visit, _)| *visit == gate.visit) {
            Some((_, at)) if *at < heard.at => {}
            // GitHub may have shown it, and the word of that be on its way.
            None if gate.visit <= visits && self.run.outbox.count(Lane::Status) > 0 => {
                return Ok(Fate::Wait);
            }
            _ => return Ok(Fate::Refused(WhyNot::Unannounced)),
        }
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let all =
            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let field = required.chain(all).find(|name| schema["properties"][name]["type"] == "string");
        let data = field.filter(|_| !text.is_empty()).map(|name| (name.to_owned(), text.into()));
        self.send_through(
            index,
            format!("gate:{}", gate.id),
            event,
            data.into_iter().collect(),
            None,
        )?;
        Ok(self.used(heard, &gate.id, event))
    }
}
