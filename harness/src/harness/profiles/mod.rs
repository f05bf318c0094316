//! How each named runner is set up.

pub(super) mod opencode;
