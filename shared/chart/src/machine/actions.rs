//! Carrying out actions.

use super::{Event, Place, Step, step::Internal};
use crate::{Halt, Party, chart::Action, convert};

impl Step<'_> {
    pub(super) fn perform(
        &mut self,
        place: Place,
        actions: &[Action],
        event: &Event,
    ) -> Result<(), Halt> {
        for action in actions {
            let scope = self.scope(place, event);
            match action {
                Action::Assign(assignments) => {
                    let computed = assignments
                        .iter()
                        .map(|(name, value)| Ok((name.clone(), value.eval(&scope)?)));
                    let computed = computed.collect::<Result<_, Halt>>()?;
                    let record = self.values.record(computed)?;
                    self.machine.instance_mut(place.instance).context.extend(record);
                }
                Action::Raise { event: name, data } => {
                    let fields = &self.chart(place).events[name].data;
                    let data = data.read(&scope, |value| fields.admit(convert::object(value)?))?;
                    let data = self.values.record(data)?;
                    self.internal
                        .push_back(Internal::Raised(Event { data, ..Event::own(name, []) }));
                }
                Action::Finish => self.finish_by(place, event)?,
                Action::Emit(value) => {
                    let value = value.eval(&scope)?;
                    self.feed.push(value);
                }
                Action::Answer(value) => {
                    let machine = &*self.machine;
                    let agent = machine
                        .around(self.definition, place)
                        .find(|outer| self.state(*outer).party() == Some(Party::Agent));
                    let turn = machine
                        .invocations
                        .iter()
                        .find(|turn| Some(turn.place) == agent)
                        .map(|turn| turn.id);
                    // With no pick waiting there is nobody to answer, and no `chain` to read.
                    let Some((turn, chain)) =
                        self.chains.iter().find(|(held, _)| Some(*held) == turn)
                    else {
                        continue;
                    };
                    let value = value.eval(&scope.with(|running| running.chain = Some(chain)))?;
                    self.answers.push((*turn, value));
                }
            }
        }
        Ok(())
    }
}
