//! Wire types. [`api`] is what people and programs send and read; [`turn`] is what an agent's
//! picks look like; [`sandbox`] is what a sandbox and the functions say to each other.

pub mod access;
pub mod api;
pub mod github;
mod ids;
pub mod invocation;
pub mod model;
pub mod runner;
pub mod sandbox;
pub mod settings;
pub mod steer;
pub mod transcript;
pub mod turn;
pub mod usage;
pub mod worker;
pub mod workspace;

pub use ids::{InvocationId, RunId, SandboxId, WorkspaceId};

/// A moment in UTC.
pub type Time = chrono::DateTime<chrono::Utc>;

/// A JSON object, in written order.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// Whether a field can be left out of what is written.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
