//! End-to-end tests: the real binary, real sandboxes and real git, on loopback.
//!
//! Those that need more are ignored. `.ci/run SUITE` runs the ignored tests in the module SUITE, and
//! those named `SUITE_...`.

mod access;
mod agents;
mod api;
mod authoring;
mod aws;
mod bench;
mod browser;
mod cases;
mod children;
mod cli;
mod confinement;
mod console;
mod faults;
mod fuzz;
mod github;
mod interactive;
mod kubernetes;
mod kubernetes_api;
mod lambda;
mod limits;
mod live;
mod migration;
mod outbound;
mod sandbox;
mod simulation;
mod sizes;
mod soak;
mod steering;
mod storage;
mod stored;
mod support;
mod task;
mod terminal;
mod workers;
mod workspace;
