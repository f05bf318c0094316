//! Everything that sprag knows about GitHub.
//!
//! Coming in, [`webhook`] checks a delivery and reads it, and [`command`] finds what a comment
//! asks for. Going out, an [`App`] makes the calls, [`App::perform`] being the one that workflows
//! reach. [`text`] cleans words in both directions, and [`manifest`] creates the App.
//!
//! Nothing here sleeps or keeps anything that must last. Every call is safe to repeat, and its
//! [`Error`] says whether and when to.

mod app;
mod back_off;
mod checks;
pub mod command;
mod comments;
mod error;
mod hooks;
mod host;
mod key;
pub mod manifest;
mod merge;
mod perform;
mod pulls;
mod repo;
mod search;
pub mod text;
mod tokens;
pub mod webhook;

pub use app::{App, Clock};
pub use back_off::BackOff;
pub use checks::{Checks, Verdict};
pub use comments::Posted;
pub use error::Error;
pub use hooks::FailedDelivery;
pub use host::{Web, network};
pub use pulls::Pull;
pub use tokens::Token;
