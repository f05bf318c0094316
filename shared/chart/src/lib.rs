//! Workflow files and the statecharts that they describe. Nothing here does I/O or reads a clock.
//!
//! - [`Definition::compile`] turns files into [`Chart`]s, and [`Definition::check`] finds what
//!   would go wrong in a run.
//! - A [`Machine`] is a tree of chart instances, as plain data. A [`Step`] moves it by the SCXML
//!   algorithm.
//! - [`Values`] keeps large data out of the machine.

mod chart;
mod check;
mod compile;
mod definition;
mod expression;
mod fields;
mod machine;
mod party;
pub mod shipped;
mod source;
mod suggest;
mod values;
mod yaml;

pub use chart::{BUILT_IN, Chart, ChartId, Declared, Invoke, State, StateId};
pub use compile::Param;
pub use definition::{Definition, Mistakes, Needs};
pub use fields::Fields;
pub use machine::{
    Arrival, End, Event, Invocation, Machine, Origin, Place, Progress, Speaker, Step, TimerId,
    Workspace,
};
pub use party::Party;
pub use suggest::unknown;
pub use values::{Halt, Record, Stored, Values, digest};
pub use yaml::parse_value;
