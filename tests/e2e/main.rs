//! End-to-end tests: the real binary, real sandboxes and real git, on loopback.
//!
//! A module named after one of `.ci/run`'s suites holds the tests that need more than Rust and git.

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
mod kubernetes;
mod kubernetes_api;
mod lambda;
mod limits;
mod live;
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
