//! What runs inside a sandbox.
//!
//! - The [`custodian`] holds every secret. It alone talks to the API, the repositories' hosts and
//!   the model's provider.
//! - The [`harness`] takes orders from the custodian, and runs agents and commands.
//! - Each of those runs under a warden, and is [`confine`]d.
//! - An agent picks through its turn's [`channel`], by `sprag pick` or the MCP [`menu`].
//! - A person works in a sandbox through a [`terminal`].

pub mod channel;
pub mod confine;
pub mod custodian;
pub mod harness;
mod link;
mod loopback;
pub mod menu;
pub mod shell;
pub mod terminal;

/// Takes one container's part of a volume for as long as the file is held. Kubernetes can forget a
/// pod whose processes still run, and two must never write there at once.
async fn lock_volume(folder: &std::path::Path) -> std::io::Result<std::fs::File> {
    let lock = std::fs::File::options().create(true).append(true).open(folder.join(".lock"))?;
    tokio::task::spawn_blocking(|| lock.lock().map(|()| lock)).await?
}
