//! The console's addresses.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sprag_protocol::RunId;

pub const SIGN_IN: &str = "/console/sign-in";
pub const SIGN_OUT: &str = "/console/sign-out";
pub const RUNS: &str = "/console/runs";
pub const WORKFLOWS: &str = "/console/workflows";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Text as one segment of a path, or one value of a query or a cookie.
pub fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

pub fn run(id: RunId) -> String {
    format!("{RUNS}/{id}")
}

/// A run's page, with this gate's card on it.
pub fn gate(id: RunId, gate: &str) -> String {
    format!("{RUNS}/{id}?gate={}", encode(gate))
}

/// Something below a run's page.
pub fn under(id: RunId, rest: impl Display) -> String {
    format!("{RUNS}/{id}/{rest}")
}

pub fn workflow(name: &str) -> String {
    format!("{WORKFLOWS}/{}", encode(name))
}
