//! What runs inside a sandbox.
//!
//! - The [`custodian`] holds every secret. It alone talks to the API, the repositories' hosts and
//!   the model's provider.
//! - The [`harness`] takes orders from the custodian, and runs agents and commands.
//! - Each of those runs under a warden, and is [`confine`]d.
//! - An agent picks through its turn's [`channel`], by `sprag pick` or the MCP [`menu`].

pub mod channel;
pub mod confine;
pub mod custodian;
pub mod harness;
mod link;
mod loopback;
pub mod menu;
