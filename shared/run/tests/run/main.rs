//! The engine's tests: charts and runs, stepped with no store, sandbox or clock.

mod expressions;
mod files;
mod gates;
mod holds;
mod kit;
mod nesting;
mod properties;
mod semantics;
mod turns;
mod workspaces;
