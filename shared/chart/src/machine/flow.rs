//! How far steps have got. Everything here goes by name, so it outlasts a mended workflow.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sprag_protocol::{InvocationId, WorkspaceId, is_default};

use super::{Instance, Machine, Place, bookmark::Used};
use crate::{Definition, Record, Stored, log::Log, steps::Control};

/// What each step of an instance has given, by name.
pub(crate) type Records = IndexMap<String, Ran>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ran {
    /// Absent if it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Stored>,
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Log<Stored>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub index: usize,
    pub value: Stored,
}

/// The progress of an invocation of steps. It is enough to go on from, so that of one which
/// failed is kept by its holder as a bookmark.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Flow {
    /// The step that a sequence or a pass has reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// The passes that have ended, or the items that have begun.
    #[serde(skip_serializing_if = "is_default")]
    pub count: usize,
    /// The bookmarks of inner steps.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub inner: IndexMap<String, Flow>,
    /// The outputs of the branches that have succeeded.
    #[serde(skip_serializing_if = "Record::is_empty")]
    pub branches: Record,
    /// Why the first branch or item failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub items: Items,
    /// Its output, between its end and the delivery of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Stored>,
    /// In a bookmark: the step's own workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<WorkspaceId>,
    /// In the bookmark of a `use`: how far its chart had got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Box<Used>>,
}

/// The progress of a `for_each` or a `pool`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Items {
    pub concurrency: usize,
    /// A `for_each`'s items, and how many they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list: Option<(Stored, usize)>,
    /// Their outputs by index, in the order in which they came.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Log<(usize, Stored)>,
    /// Those that failed or were stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Log<Parked>,
    /// Those that a retry has yet to go on with, the first last.
    #[serde(skip_serializing_if = "is_default")]
    pub again: Log<Parked>,
    /// The digests of the keys that a pool has run.
    #[serde(skip_serializing_if = "is_default")]
    pub keys: Log<String>,
    /// How many of a pool's items have failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: usize,
    /// Whether an item has ended since a pool's source was last asked.
    #[serde(skip_serializing_if = "is_default")]
    pub stale: bool,
}

/// An item that is not running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parked {
    pub item: Item,
    pub steps: Records,
    pub flow: Option<Flow>,
}

impl Machine {
    pub(super) fn flow(&mut self, place: Place) -> &mut Flow {
        self.invocation_mut(place).flow.get_or_insert_default()
    }

    /// An instance, then those that it is an item of.
    pub(super) fn outwards(&self, id: InvocationId) -> impl Iterator<Item = &Instance> {
        std::iter::successors(Some(self.instance(id)), |inner| {
            inner.item.as_ref().and(inner.parent).map(|parent| self.instance(parent.instance))
        })
    }

    /// The instances that the state at `place` runs.
    pub(super) fn run_by(&self, place: Place) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(move |instance| instance.parent == Some(place))
    }

    /// What a step has given, as an instance sees it.
    pub(crate) fn ran(&self, instance: InvocationId, step: &str) -> Option<&Ran> {
        self.outwards(instance).find_map(|instance| instance.steps.get(step))
    }

    /// The count of the nearest loop above `place`, and the nearest item.
    pub(crate) fn pass(
        &self,
        definition: &Definition,
        place: Place,
    ) -> (Option<usize>, Option<&Stored>) {
        let repeats = |state: &_| {
            matches!(self.chart(definition, place)[*state].control(), Some(Control::While { .. }))
        };
        let nearest = self.chart(definition, place).lineage(place.state).skip(1).find(repeats);
        let flow = nearest.and_then(|state| self.invocation_at(place.with(state))?.flow.as_ref());
        let item = self.instance(place.instance).item.as_ref();
        (flow.map(|flow| flow.count).or(item.map(|item| item.index)), item.map(|item| &item.value))
    }
}
