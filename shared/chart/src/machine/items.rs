//! Items, and `for_each`.

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::Value;
use sprag_protocol::InvocationId;

use super::{
    Event, Instance, Place, Progress, Step,
    flow::{Flow, Item, Parked},
    sequence::Ending,
};
use crate::{Halt, convert::arguments, expression::Template, log::Log, steps::Control};

/// Items that run are in the machine, which each step reads, searches and writes whole.
const MOST_AT_ONCE: usize = 1000;

impl Step<'_> {
    pub(super) fn begin_items(
        &mut self,
        place: Place,
        items: &Template,
        concurrency: &Template,
        event: &Event,
    ) -> Result<(), Halt> {
        if self.machine.flow(place).items.list.is_none() {
            let list = match arguments::list(items.eval(&self.scope(place, event))?) {
                Ok(list) => list,
                Err(why) => {
                    self.fail(place, items.at.mistake(why).to_string());
                    return Ok(());
                }
            };
            let total = list.len();
            self.machine.flow(place).items.list = Some((self.values.keep(list.into())?, total));
        }
        self.prepare_items(place, concurrency, event)?;
        self.fill(place)
    }

    /// Sets the cap, and lines up the items that an earlier failure left unfinished.
    pub(super) fn prepare_items(
        &mut self,
        place: Place,
        concurrency: &Template,
        event: &Event,
    ) -> Result<(), Halt> {
        let concurrency = concurrency.read(&self.scope(place, event), arguments::count)?;
        let items = &mut self.machine.flow(place).items;
        items.concurrency = concurrency.unwrap_or(1);
        let mut parked =
            [items.again.read(self.values)?, items.unfinished.read(self.values)?].concat();
        parked.sort_by_key(|one| Reverse(one.item.index));
        (items.again, items.unfinished) = (Log::default(), Log::default());
        parked.into_iter().for_each(|one| items.again.push(one, self.values));
        Ok(())
    }

    /// Goes on with unfinished items as far as the cap allows, and says how much room is left.
    pub(super) fn room(&mut self, place: Place) -> Result<usize, Halt> {
        let running = self.machine.run_by(place).count();
        let mut room = self.machine.flow(place).items.concurrency.saturating_sub(running);
        while room > 0
            && let Some(parked) = self.machine.flow(place).items.again.pop(self.values)?
        {
            self.run_item(place, parked)?;
            room -= 1;
        }
        Ok(room)
    }

    pub(super) fn start_item(&mut self, place: Place, value: Value) -> Result<(), Halt> {
        let flow = self.machine.flow(place);
        let item = Item { index: flow.count, value: self.values.keep(value)? };
        flow.count += 1;
        self.run_item(place, Parked { item, steps: Default::default(), flow: None })
    }

    fn run_item(&mut self, place: Place, Parked { item, steps, flow }: Parked) -> Result<(), Halt> {
        self.count_pass(place)?;
        if self.machine.instances.iter().filter(|one| one.item.is_some()).count() >= MOST_AT_ONCE {
            let why =
                format!("more than {MOST_AT_ONCE} items would run at once; lower `concurrency`");
            return Err(Halt::Failed(self.state(place).at.mistake(why).to_string()));
        }
        let state = *self.state(place).steps.last().expect("a holder's last state is its item");
        let (id, chart) =
            (InvocationId(self.machine.number()), self.machine.instance(place.instance).chart);
        self.machine.instances.push(Instance {
            active: BTreeSet::from([state]),
            item: Some(item),
            steps,
            ..Instance::new(id, chart, Some(place))
        });
        let event = self.machine.invocation_mut(place).event();
        self.machine.invoke(Place { instance: id, state }, Progress::Waiting(event)).flow =
            flow.map(Box::new);
        Ok(())
    }

    /// Starts a `for_each`'s next items, or ends it if none is left.
    fn fill(&mut self, place: Place) -> Result<(), Halt> {
        let hasty =
            matches!(self.state(place).control(), Some(Control::ForEach { fail_fast: true, .. }));
        let flow = self.machine.flow(place);
        let (list, total) = flow.items.list.clone().expect("a for_each has its list");
        if !hasty || flow.failure.is_none() {
            let (room, next) = (self.room(place)?, self.machine.flow(place).count);
            for index in (next..total).take(room) {
                let value = self.values.get(&list)?[index].clone();
                self.start_item(place, value)?;
            }
            if self.machine.run_by(place).next().is_some() {
                return Ok(());
            }
        }
        let flow = self.machine.flow(place);
        if let Some(first) = &flow.failure {
            let why = format!("{} of {total} items failed; {first}", flow.items.unfinished.len());
            self.mark();
            self.fail(place, why);
            return Ok(());
        }
        let mut outputs = flow.items.outputs.read(self.values)?;
        outputs.sort_by_key(|(index, _)| *index);
        let outputs = outputs.iter().map(|(_, output)| self.values.get(output));
        let outputs = outputs.collect::<Result<Vec<_>, _>>()?.into_iter().cloned().collect();
        let output = self.values.keep(outputs)?;
        self.finish(place, output);
        Ok(())
    }

    pub(super) fn item_ended(
        &mut self,
        place: Place,
        ending: Ending,
        bookmark: Option<Flow>,
    ) -> Result<(), Halt> {
        let Instance { parent: Some(holder), item: Some(item), steps, .. } =
            self.remove_instance(place.instance)
        else {
            unreachable!("only an item's state has a role and no parent")
        };
        if matches!(self.state(holder).control(), Some(Control::Pool { .. })) {
            return self.pooled_ended(holder, ending);
        }
        let flow = self.machine.flow(holder);
        match ending {
            Ok(output) => {
                let output = output.expect("an item is never skipped");
                flow.items.outputs.push((item.index, output), self.values);
            }
            Err(why) => {
                flow.failure.get_or_insert(why);
                flow.items.unfinished.push(Parked { item, steps, flow: bookmark }, self.values);
            }
        }
        self.fill(holder)
    }

    pub(super) fn remove_instance(&mut self, id: InvocationId) -> Instance {
        self.release(&|place| place.instance == id);
        let removed = self.machine.instances.extract_if(.., |instance| instance.id == id).next();
        removed.expect("a place's instance is running")
    }
}
