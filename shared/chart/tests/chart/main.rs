//! The workflow language, driven through `Machine` and `Step`.

mod graph;
mod invocations;
mod items;
mod kit;
mod parties;
mod policy;
mod pools;
mod retry;
mod shipped;
mod steps;
mod triggers;
