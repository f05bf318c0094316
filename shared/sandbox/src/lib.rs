//! Sandbox drivers: they start and end sandboxes, and say whether one is alive. Nothing here talks
//! to a sandbox, which pulls its own orders.

mod local;

use std::time::Duration;

use sprag_chart::{Needs, Origin};
use sprag_protocol::{RunId, SandboxId, api::LocalOptions, sandbox::Orders};

pub use self::local::Local;

/// Where sandboxes run.
#[derive(Debug)]
pub enum Driver {
    /// As processes on this machine.
    Local(Local),
}

/// Why a driver did not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may work later.
    #[error("{0}")]
    Later(String),
    /// It will never work.
    #[error("{0}")]
    Refused(String),
}

/// How a sandbox is.
#[derive(Debug, PartialEq)]
pub enum Health {
    /// It is running.
    Running,
    /// It is not, for this reason.
    Gone(String),
}

impl Driver {
    /// What a new run must know of this driver.
    pub fn origin(&self, id: RunId, options: LocalOptions) -> Origin {
        match self {
            Self::Local(local) => local.origin(id, options),
        }
    }

    /// Says what a run would lack here, and the mend.
    pub fn preflight(
        &self,
        origin: &Origin,
        needs: &[Needs],
        repos: &[&sprag_protocol::workspace::Repo],
    ) -> Result<(), String> {
        match self {
            Self::Local(local) => local.preflight(origin, needs, repos),
        }
    }

    /// Starts a sandbox once every older one of its workspace is gone. Safe to repeat.
    pub async fn start(
        &self,
        origin: &Origin,
        sandbox: SandboxId,
        token: String,
        orders: &Orders,
    ) -> Result<(), Error> {
        match self {
            Self::Local(local) => local.start(origin, sandbox, token, orders).await,
        }
    }

    /// Ends a sandbox and any older one, never a newer. Safe to repeat.
    pub async fn stop(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        match self {
            Self::Local(local) => local.stop(run, sandbox).await,
        }
    }

    /// Ends a sandbox and deletes its volume. Safe to repeat.
    pub async fn remove(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        match self {
            Self::Local(local) => local.remove(run, sandbox).await,
        }
    }

    /// Looks at a sandbox that was started.
    pub async fn health(&self, run: RunId, sandbox: SandboxId) -> Result<Health, Error> {
        match self {
            Self::Local(local) => local.health(run, sandbox),
        }
    }

    /// How often a running sandbox is looked at.
    pub fn patrol(&self) -> Duration {
        match self {
            Self::Local(_) => Duration::from_secs(2),
        }
    }
}
