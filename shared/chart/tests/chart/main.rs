//! The workflow language, driven through `Machine` and `Step`.

mod agreement;
mod fuzz;
mod graph;
mod invocations;
mod items;
mod kit;
mod parties;
mod policy;
mod pools;
mod retry;
mod rules;
mod schema;
mod shipped;
mod steps;
mod triggers;
mod warnings;
