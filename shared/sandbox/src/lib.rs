//! Sandbox drivers: they start and end sandboxes, and say whether one is alive. Nothing here talks
//! to a sandbox, which pulls its own orders.

pub mod kubernetes;
mod local;

use std::time::Duration;

use sprag_chart::{Definition, Needs, Origin};
use sprag_protocol::{
    RunId, SandboxId,
    api::LocalOptions,
    sandbox::{Health, Orders, Work, layout},
    workspace::Plan,
};
use sprag_run::{Run, Terms};

pub use self::{kubernetes::Kubernetes, local::Local};

/// Where sandboxes run.
pub enum Driver {
    /// As processes on this machine.
    Local(Local),
    /// As pods.
    Kubernetes(Box<Kubernetes>),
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
    /// The workspace's volume is gone.
    #[error("{0}")]
    Lost(String),
}

/// A sandbox to start.
pub struct Start<'a> {
    /// Its run.
    pub run: &'a Run,
    /// The run's definition.
    pub definition: &'a Definition,
    /// Which of the run's it is.
    pub sandbox: SandboxId,
    /// Its token.
    pub token: String,
    /// What it will be told to do first.
    pub orders: &'a Orders,
}

impl Start<'_> {
    fn briefs(&self) -> impl Iterator<Item = &sprag_protocol::sandbox::Brief> {
        self.orders.orders.iter().filter_map(|order| match &order.work {
            Work::Turn(turn) => Some(&turn.brief),
            _ => None,
        })
    }
}

impl Driver {
    /// What a new run must know of this driver.
    pub fn settle(&self, options: LocalOptions, origin: &mut Origin, terms: &mut Terms) {
        match self {
            Self::Local(local) => {
                origin.volumes = local.volumes().display().to_string();
                origin.local = Some(options);
            }
            Self::Kubernetes(kubernetes) => {
                origin.volumes = layout::WORK.to_owned();
                terms.namespace = Some(kubernetes.cluster.namespace.clone());
                terms.idle_seconds = Some(kubernetes.cluster.idle_seconds);
            }
        }
    }

    /// Requires a run to have started on this kind of driver. Its sandboxes wait for one that is.
    pub fn serves(&self, origin: &Origin) -> Result<(), Error> {
        let wanted = match (self, &origin.local) {
            (Self::Local(_), None) => "kubernetes",
            (Self::Kubernetes(_), Some(_)) => "local",
            _ => return Ok(()),
        };
        Err(Error::Later(format!("this run needs `sprag dev --sandbox {wanted}`")))
    }

    /// Says what a run would lack here, and the mend.
    pub fn preflight(&self, run: &Run, needs: &[Needs]) -> Result<(), String> {
        let plans: Vec<&Plan> = run.plans().collect();
        match self {
            Self::Local(local) => local.preflight(run.origin(), needs, &plans),
            Self::Kubernetes(kubernetes) => kubernetes.preflight(needs, &plans),
        }
    }

    /// Starts a sandbox once every older one of its workspace is gone, and returns its volume's id
    /// where that has one. Safe to repeat.
    pub async fn start(&self, start: Start<'_>) -> Result<Option<String>, Error> {
        match self {
            Self::Local(local) => local.start(start).await.map(|()| None),
            Self::Kubernetes(kubernetes) => kubernetes.start(start).await.map(Some),
        }
    }

    /// Ends a sandbox and any older one, never a newer. Safe to repeat.
    pub async fn stop(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        match self {
            Self::Local(local) => local.stop(run, sandbox).await,
            Self::Kubernetes(kubernetes) => kubernetes.stop(run, sandbox).await,
        }
    }

    /// Ends a sandbox and deletes its volume. Safe to repeat.
    pub async fn remove(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        match self {
            Self::Local(local) => local.remove(run, sandbox).await,
            Self::Kubernetes(kubernetes) => kubernetes.remove(run, sandbox).await,
        }
    }

    /// Looks at a sandbox that was started.
    pub async fn health(&self, run: &Run, sandbox: SandboxId) -> Result<Health, Error> {
        self.serves(run.origin())?;
        match self {
            Self::Local(local) => local.health(run.id(), sandbox),
            Self::Kubernetes(kubernetes) => kubernetes.health(run, sandbox).await,
        }
    }

    /// How long to wait before looking at a sandbox of this age. Most that fail do so early.
    pub fn patrol(&self, age: Duration) -> Duration {
        match self {
            Self::Local(_) => Duration::from_secs(2),
            Self::Kubernetes(_) => (age / 2).clamp(Duration::from_secs(3), Duration::from_secs(30)),
        }
    }
}
