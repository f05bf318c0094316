//! Workflow files and the statecharts that they describe. Nothing here does I/O or reads a clock.
//!
//! - [`Definition::compile`] turns files into [`Chart`]s, and [`Definition::check`] finds what
//!   would go wrong in a run. [`Definition::examine`] explores every way that a run can go.
//! - A [`Machine`] is a tree of chart instances, as plain data. A [`Step`] moves it by the SCXML
//!   algorithm.
//! - `steps` are states too: each has an invocation, and the state that holds them enters them
//!   in turn.
//! - A [`StartTrigger`] says whether an event or a time starts a run, and with what input.
//! - [`Definition::svg`] and [`Definition::mermaid`] draw it.
//! - [`Values`] keeps large data out of the machine.

mod chart;
mod check;
mod compile;
mod convert;
mod coverage;
mod definition;
mod explore;
mod expression;
mod fields;
mod graph;
mod http;
mod invoke;
mod log;
mod machine;
mod menu;
mod outcome;
mod party;
mod rule;
pub mod schema;
pub mod shipped;
mod source;
mod steps;
mod suggest;
mod trigger;
mod values;
mod yaml;

pub use chart::{BUILT_IN, Chart, ChartId, Declared, State, StateId};
pub use compile::Param;
pub use coverage::Coverage;
pub use definition::{Definition, Mistakes, Needs, SecretUse};
pub use explore::Report;
pub use fields::Fields;
pub use invoke::Invoke;
pub use log::Log;
pub use machine::{
    Arrival, End, Event, Invocation, Machine, Origin, Place, Progress, Speaker, Step, TimerId,
    Workspace,
};
pub use party::Party;
pub use source::decode;
pub use suggest::unknown;
pub use trigger::{Cause, Start, StartTrigger};
pub use values::{Halt, Record, Stored, Values, digest, encoded};
pub use yaml::parse_value;
