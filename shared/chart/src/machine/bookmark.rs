//! Bookmarks: how far a failed item or branch had got, kept while the others end.
//!
//! They go by names and paths, so a mended workflow needs none of them rewritten.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sprag_protocol::InvocationId;

use super::{
    Event, Instance, Machine, Place, Progress, Step,
    flow::{Flow, Parked, Records},
};
use crate::{ChartId, Definition, Halt, Record, StateId, Values};

/// An instance of a used chart that is not running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Used {
    context: Record,
    steps: Records,
    history: Vec<(String, Vec<String>)>,
    /// Its active states, but for steps, which their holders enter again.
    states: IndexMap<String, Active>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Active {
    /// The event that entered it, if its invocation had not ended.
    invoked: Option<Event>,
    bookmark: Option<Flow>,
}

impl Machine {
    /// How far the state at `place` has got, with all that runs inside it.
    pub(super) fn bookmark(
        &self,
        definition: &Definition,
        place: Place,
        values: &mut Values,
    ) -> Option<Flow> {
        let state = self.state(definition, place);
        let workspace = self.workspaces.iter().find(|one| one.place == Some(place));
        let flow = self.invocation_at(place).and_then(|invocation| invocation.flow.as_deref());
        let workspace = workspace.map(|one| one.id);
        let mut flow = Flow { output: None, workspace, ..flow.cloned().unwrap_or_default() };
        for step in state.steps.iter().map(|step| place.with(*step)) {
            let name = self.state(definition, step).step_name().map(str::to_owned);
            flow.inner.extend(name.zip(self.bookmark(definition, step, values)));
        }
        for inner in self.run_by(place) {
            match inner.item.clone() {
                Some(item) => {
                    let bookmark = self.bookmark(definition, inner.top(), values);
                    let parked = Parked { item, steps: inner.steps.clone(), flow: bookmark };
                    flow.items.unfinished.push(parked, values);
                }
                None => flow.used = Some(self.put_aside(definition, inner, values)),
            }
        }
        (flow != Flow::default()).then_some(flow)
    }

    fn put_aside(
        &self,
        definition: &Definition,
        used: &Instance,
        values: &mut Values,
    ) -> Box<Used> {
        let chart = &definition[used.chart];
        let path = |state: &StateId| chart[*state].path.clone();
        let states =
            used.active.iter().filter(|state| chart[**state].role.is_none()).map(|state| {
                let place = used.top().with(*state);
                let invoked = self.invocation_at(place).map(|invocation| invocation.event());
                (
                    path(state),
                    Active { invoked, bookmark: self.bookmark(definition, place, values) },
                )
            });
        let history = used.history.iter();
        Box::new(Used {
            context: used.context.clone(),
            steps: used.steps.clone(),
            history: history
                .map(|(own, kept)| (path(own), kept.iter().map(path).collect()))
                .collect(),
            states: states.collect(),
        })
    }
}

impl Step<'_> {
    /// The bookmark that its holder keeps for the step at `place`.
    pub(super) fn bookmark_for(&self, place: Place) -> Option<&Flow> {
        let state = self.state(place);
        let name = state.step_name()?;
        self.machine.invocation_at(place.with(state.parent?))?.flow.as_ref()?.inner.get(name)
    }

    /// Moves that bookmark to the step.
    pub(super) fn take_bookmark(&mut self, place: Place) {
        let state = self.state(place);
        if let (Some(name), Some(holder)) = (state.step_name(), state.parent)
            && let Some(bookmark) = self.machine.flow(place.with(holder)).inner.shift_remove(name)
        {
            self.go_on_from(place, bookmark);
        }
    }

    fn go_on_from(&mut self, place: Place, bookmark: Flow) {
        let flow = Flow { workspace: None, ..bookmark };
        let nests = self.state(place).nests();
        if nests && flow != Flow::default() {
            self.machine.invocation_mut(place).flow = Some(Box::new(flow));
        }
    }

    /// Leaves with a `use` its instance as that was just before it failed.
    pub(super) fn bookmark_failed_use(&mut self, id: InvocationId) {
        if let Some(before) = &self.checkpoint
            && let (Some(used), Some(invocation)) = (before.find(id), self.machine.invocation(id))
        {
            let used = before.put_aside(self.definition, used, self.values);
            self.machine.flow(invocation.place).used = Some(used);
        }
    }

    /// Starts the `use` at `place` where it had got to. No entry action runs again.
    pub(super) fn resume(
        &mut self,
        place: Place,
        chart: ChartId,
        input: Record,
        Used { mut context, mut steps, history, states }: Used,
    ) -> Result<(), Halt> {
        let id = self.machine.invocation_mut(place).id;
        let mut instance = Instance { input, ..Instance::new(id, chart, Some(place)) };
        let chart = &self.definition[chart];
        let find = |path: &String| chart.at_path(StateId::ROOT, path);
        instance.active = states.keys().filter_map(find).collect();
        let fits = |path: &&String| find(path).is_some_and(|one| instance.is_whole(&chart[one]));
        if let Some(path) = states.keys().rfind(|path| !fits(path)) {
            let why = format!("`{}` has no state like `{path}` to go on from", chart.name);
            self.fail(place, why);
            return Ok(());
        }
        let recorded = |(own, kept): &(String, Vec<String>)| {
            Some((find(own)?, kept.iter().map(find).collect::<Option<_>>()?))
        };
        instance.history = history.iter().filter_map(recorded).collect();
        context.retain(|name, _| chart.context.iter().any(|(kept, _)| kept == name));
        steps.retain(|name, _| chart.steps.contains_key(name));
        self.machine.instances.push(Instance { context, steps, ..instance });
        self.machine.invocation_mut(place).flow = None;

        let (root, start) = (Place { instance: id, state: StateId::ROOT }, Event::start());
        self.fill_context(root, &start)?;
        for (path, Active { invoked, bookmark }) in states {
            let place = root.with(find(&path).expect("every state fits"));
            let bookmark = bookmark.unwrap_or_default();
            self.reopen_workspace(place, bookmark.workspace, invoked.as_ref().unwrap_or(&start))?;
            self.set_delays(place);
            if let Some(event) = invoked.filter(|_| self.state(place).invoke.is_some()) {
                self.machine.invoke(place, Progress::Waiting(event));
                self.go_on_from(place, bookmark);
            }
        }
        Ok(())
    }
}
