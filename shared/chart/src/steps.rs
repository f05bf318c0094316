//! What `steps` compile to.
//!
//! A step is a state with an invocation, below the state that holds it. The holder's own
//! invocation lasts as long as its steps do, which makes them one piece of running work with one
//! output. The inner steps of a `for_each` or a `pool` are below an item state that has no parent,
//! since each item is an instance with that state at its top.

use std::sync::Arc;

use crate::{
    Invoke, State, StateId,
    expression::{Expression, Template},
};

/// The pick that ends an agent step.
pub(crate) const FINISH: &str = "finish";

/// How a state runs its steps.
#[derive(Debug)]
pub struct Steps(pub(crate) Control);

#[derive(Debug)]
pub(crate) enum Control {
    Sequence,
    While {
        condition: Arc<Expression>,
        max: Template,
    },
    Parallel {
        fail_fast: bool,
    },
    /// Its one inner state is the item.
    ForEach {
        items: Template,
        concurrency: Template,
        fail_fast: bool,
    },
    /// Its inner states are the source, then the item.
    Pool {
        key: Option<Arc<Expression>>,
        concurrency: Template,
    },
}

/// What a state is to the one that holds it.
#[derive(Debug)]
pub(crate) enum Role {
    Step {
        name: String,
        condition: Option<Arc<Expression>>,
    },
    Item {
        holder: StateId,
    },
    /// A pool's `from`.
    Source,
}

impl State {
    /// Whether it is one of some state's `steps`.
    pub fn is_step(&self) -> bool {
        self.step_name().is_some()
    }

    pub(crate) fn control(&self) -> Option<&Control> {
        match &self.invoke {
            Some(Invoke::Steps(steps)) => Some(&steps.0),
            _ => None,
        }
    }

    /// The one of its steps that is written after `step`.
    pub(crate) fn step_after(&self, step: StateId) -> Option<StateId> {
        self.steps.get(self.steps.partition_point(|other| *other <= step)).copied()
    }

    pub(crate) fn step_name(&self) -> Option<&str> {
        match &self.role {
            Some(Role::Step { name, .. }) => Some(name),
            _ => None,
        }
    }
}
