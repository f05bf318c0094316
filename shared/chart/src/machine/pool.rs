//! Pools: items drawn from a source that is asked again as they end.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Event, Place, Step, sequence::Ending};
use crate::{Halt, Invoke, digest, expression::Template, steps::Control};

/// What a source said.
struct Offer {
    items: Vec<Value>,
    /// Whether there is work that it cannot offer yet.
    more: bool,
}

impl Step<'_> {
    pub(super) fn begin_pool(
        &mut self,
        place: Place,
        concurrency: &Template,
        event: &Event,
    ) -> Result<(), Halt> {
        self.prepare_items(place, concurrency, event)?;
        self.room(place)?;
        self.ask_source(place)
    }

    /// One question is open at a time. An answer to one that predates an item's end is not final.
    fn ask_source(&mut self, place: Place) -> Result<(), Halt> {
        let source = self.state(place).steps[0];
        self.machine.flow(place).items.stale = self.is_active(place.with(source));
        self.enter_step(place, source)
    }

    pub(super) fn pooled_ended(&mut self, place: Place, ending: Ending) -> Result<(), Halt> {
        if let Err(why) = ending {
            self.machine.flow(place).items.failed += 1;
            self.report(place, &why);
        }
        self.ask_source(place)
    }

    /// A source that fails is asked again when an item ends, and fails the pool if none will.
    pub(super) fn source_ended(&mut self, place: Place, ending: Ending) -> Result<(), Halt> {
        let source = self.state(place.with(self.state(place).steps[0]));
        let offer = match ending {
            Ok(output) => {
                let output =
                    self.values.get(output.as_ref().expect("a source is never skipped"))?;
                let offer = Offer::read(output, matches!(source.invoke, Some(Invoke::Command(_))));
                let why =
                    "a pool's source must give a JSON list, or an object with a list in `items`";
                offer.ok_or_else(|| source.at.mistake(why).to_string())
            }
            Err(why) => Err(why),
        };
        let more = match offer {
            Ok(Offer { items, more }) => {
                self.draw(place, items, matches!(source.invoke, Some(Invoke::Github(_))))?;
                Ok(more)
            }
            Err(why) => Err(why),
        };
        let running = self.machine.run_by(place).count();
        let flow = self.machine.flow(place);
        let (stale, full) = (flow.items.stale, running >= flow.items.concurrency);
        let (done, failed) = (flow.count - flow.items.failed, flow.items.failed);
        match more {
            _ if stale && !full => return self.ask_source(place),
            Ok(_) if running > 0 => {}
            Err(why) if running > 0 => self.report(place, &why),
            Err(why) => self.fail(place, why),
            Ok(more) => {
                let outcome = if more { "deadlocked" } else { "drained" };
                let output = self
                    .values
                    .keep(json!({ "outcome": outcome, "done": done, "failed": failed }))?;
                self.finish(place, output);
            }
        }
        Ok(())
    }

    /// Starts the items whose keys are new, up to the cap. The rest wait to be offered again.
    fn draw(&mut self, place: Place, items: Vec<Value>, from_github: bool) -> Result<(), Halt> {
        let Some(Control::Pool { key, .. }) = self.state(place).control() else { return Ok(()) };
        let mut room = self.room(place)?;
        if room == 0 || items.is_empty() {
            return Ok(());
        }
        let event = self.machine.invocation_mut(place).event();
        let mut seen: HashSet<_> =
            self.machine.flow(place).items.keys.read(self.values)?.into_iter().collect();
        for item in items {
            let count = self.machine.flow(place).count;
            let mut key = match key {
                Some(key) => key.eval(
                    &self
                        .scope(place, &event)
                        .with(|one| (one.iteration, one.item) = (Some(count), Some(&item))),
                )?,
                None if from_github => json!([item["repo"], item["number"]]),
                None => item.clone(),
            };
            key.sort_all_objects();
            let key = digest(key.to_string().as_bytes())[..16].to_owned();
            if seen.insert(key.clone()) {
                self.machine.flow(place).items.keys.push(key, self.values);
                self.start_item(place, item)?;
                room -= 1;
            }
            if room == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl Offer {
    fn read(output: &Value, printed: bool) -> Option<Self> {
        if !printed {
            return Self::of(output);
        }
        // A program may say other things first, so its JSON is the longest run of whole last lines.
        let tail = output["tail"].as_str()?;
        let starts = std::iter::once(0).chain(tail.match_indices('\n').map(|(at, _)| at + 1));
        Self::of(&starts.into_iter().find_map(|start| serde_json::from_str(&tail[start..]).ok())?)
    }

    fn of(value: &Value) -> Option<Self> {
        let items = value.as_array().or(value["items"].as_array())?.clone();
        let some = |field: &str| match &value[field] {
            Value::Array(items) => !items.is_empty(),
            other => *other == true || other.as_f64().is_some_and(|count| count > 0.0),
        };
        Some(Self { items, more: some("remaining") || some("blocked") })
    }
}
