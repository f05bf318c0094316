//! Sandboxes as processes, with a folder for the volume.
//!
//! A workspace has one lock file. It is locked before the custodian starts and becomes that
//! process's standard output, so it is held for exactly as long as the sandbox lives, whatever
//! happens to the process that started it. It holds the generation, then the custodian's pid.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use sprag_chart::{Needs, Origin};
use sprag_protocol::{
    RunId, SandboxId,
    api::LocalOptions,
    runner::Runner,
    sandbox::{Health, Launch, Site, layout},
    settings::secret_variable,
    usage::Prices,
    workspace::Plan,
};
use tokio::process::Command;

use crate::{Error, Start};

const LOOK_EVERY: Duration = Duration::from_millis(5);
const LOOKS_BEFORE_KILL: u32 = 800;
const MOST_LOOKS: u32 = 1200;

/// The local driver.
#[derive(Debug)]
pub struct Local {
    /// The `sprag` binary.
    pub program: PathBuf,
    /// The local deployment's data folder.
    pub data: PathBuf,
    /// What every run is allowed, on top of what it asks for.
    pub options: LocalOptions,
    /// Why this machine cannot confine agents, if it cannot.
    pub unconfinable: Option<String>,
    /// The deployment's own prices.
    pub prices: Prices,
}

enum Lock {
    Free(File),
    Held { generation: u32, pid: Option<Pid> },
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Later(error.to_string())
    }
}

impl Local {
    pub(crate) fn volumes(&self) -> PathBuf {
        self.data.join("workspaces")
    }

    fn options(&self, origin: &Origin) -> LocalOptions {
        let mut options = origin.local.clone().unwrap_or_default();
        options.allow_read.extend_from_slice(&self.options.allow_read);
        options.unconfined |= self.options.unconfined;
        options
    }

    pub(crate) fn preflight(
        &self,
        origin: &Origin,
        needs: &[Needs],
        plans: &[&Plan],
    ) -> Result<(), String> {
        if let Some(why) = self.unconfinable.as_ref().filter(|_| !self.options(origin).unconfined) {
            return Err(format!(
                "agents cannot be confined here ({why}); to let them act as you, pass --unconfined"
            ));
        }
        which::which("git").map_err(|_| "git is not on PATH; install it")?;
        plans.iter().try_for_each(|plan| has_secrets(plan))?;
        let mut repos = plans.iter().flat_map(|plan| plan.repos.values());
        if let Some(repo) = repos.find(|repo| repo.is_path() && !Path::new(&repo.url).exists()) {
            return Err(format!("there is no repository at {}", repo.url));
        }
        needs.iter().try_for_each(|Needs { agent, runner, model }| {
            equipped(runner, model.as_ref())
                .map_err(|why| format!("agent `{agent}` cannot run: {why}"))
        })
    }

    pub(crate) async fn start(&self, start: Start<'_>) -> Result<(), Error> {
        let (origin, sandbox) = (start.run.origin(), start.sandbox);
        let name = origin.id.workspace_name(sandbox.workspace);
        let Some(mut lock) = self.vacate(&name, sandbox.generation - 1).await? else {
            return Ok(());
        };
        // A server that was restarted without a key waits for it, so that no turn is lost.
        has_secrets(&start.orders.workspace).map_err(Error::Later)?;
        for brief in start.briefs().filter(|brief| brief.runner.needs_model()) {
            if brief.model.as_deref().is_some_and(|model| brief.runner.model(model).is_ok()) {
                equipped(&brief.runner, Some(&brief.model)).map_err(Error::Later)?;
            }
        }
        writeln!(lock, "{}", sandbox.generation)?;
        let launch = Launch {
            run: origin.id,
            volume: Path::new(&origin.volumes).join(&name),
            site: Site::Local {
                data: self.data.clone(),
                home: std::env::home_dir(),
                options: self.options(origin),
            },
            logins: Vec::new(),
            prices: self.prices.clone(),
        };
        Command::new(&self.program)
            .arg("custodian")
            .env_remove("SPRAG_TOKEN")
            .env_remove("SPRAG_SIGNING_KEY")
            .env(layout::LAUNCH, serde_json::to_string(&launch).map_err(io::Error::from)?)
            .env(layout::TOKEN, start.token)
            .stdin(Stdio::null())
            .stdout(lock)
            .stderr(File::options().create(true).append(true).open(self.file(&name, "log"))?)
            .spawn()
            .map(drop)
            .map_err(|error| {
                Error::Later(format!("cannot run {}: {error}", self.program.display()))
            })
    }

    pub(crate) async fn stop(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        self.vacate(&run.workspace_name(sandbox.workspace), sandbox.generation).await.map(drop)
    }

    pub(crate) async fn remove(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        let name = run.workspace_name(sandbox.workspace);
        let _lock = self.vacate(&name, u32::MAX).await?;
        let volume = self.volumes().join(&name);
        tokio::task::spawn_blocking(move || layout::remove_tree(&volume))
            .await
            .map_err(std::io::Error::other)??;
        for extension in ["log", "lock"] {
            let _ = fs::remove_file(self.file(&name, extension));
        }
        Ok(())
    }

    pub(crate) fn health(&self, run: RunId, sandbox: SandboxId) -> Result<Health, Error> {
        let name = run.workspace_name(sandbox.workspace);
        if let Lock::Held { .. } = self.lock(&name)? {
            return Ok(Health::Running);
        }
        Ok(Health::Gone(format!(
            "its processes ended; their log is {}",
            self.file(&name, "log").display()
        )))
    }

    /// Ends the workspace's sandbox if its generation is `up_to` or less, and returns the lock.
    async fn vacate(&self, name: &str, up_to: u32) -> Result<Option<File>, Error> {
        let mut asked = false;
        for look in 0..MOST_LOOKS {
            match self.lock(name)? {
                Lock::Free(lock) => return Ok(Some(lock)),
                Lock::Held { generation, pid: Some(_) } if generation > up_to => return Ok(None),
                Lock::Held { pid: Some(group), .. } if !asked || look == LOOKS_BEFORE_KILL => {
                    let _ =
                        kill_process_group(group, if asked { Signal::KILL } else { Signal::TERM });
                    asked = true;
                }
                Lock::Held { .. } => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Err(Error::Later("the workspace's last sandbox has not ended yet".into()))
    }

    fn lock(&self, name: &str) -> io::Result<Lock> {
        fs::create_dir_all(self.data.join("sandboxes"))?;
        let path = self.file(name, "lock");
        let file = File::options().create(true).append(true).open(&path)?;
        match file.try_lock() {
            // A dead sandbox's pid must not be read as a live one's while this lock is held.
            Ok(()) => file.set_len(0).map(|()| Lock::Free(file)),
            Err(TryLockError::Error(error)) => Err(error),
            Err(TryLockError::WouldBlock) => {
                let text = fs::read_to_string(&path)?;
                let mut numbers = text
                    .split_inclusive('\n')
                    .map_while(|line| line.strip_suffix('\n')?.parse::<u32>().ok());
                let generation = numbers.next().unwrap_or(0);
                Ok(Lock::Held {
                    generation,
                    pid: numbers.next().and_then(|pid| Pid::from_raw(pid as i32)),
                })
            }
        }
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.data.join("sandboxes").join(format!("{name}.{extension}"))
    }
}

fn has_secrets(plan: &Plan) -> Result<(), String> {
    plan.services.iter().try_for_each(|(name, service)| {
        let variable = secret_variable(&service.secret);
        std::env::var(&variable)
            .map(drop)
            .map_err(|_| format!("service `{name}` has no secret; run: export {variable}=..."))
    })
}

/// Whether this machine has the runner's program and, where the model is known, its key.
fn equipped(runner: &Runner, model: Option<&Option<String>>) -> Result<(), String> {
    let program = &runner.argv()[0];
    let in_checkout = program.contains('/') && !program.starts_with('/');
    // A sandbox has `sprag` on its PATH, wherever that is installed.
    if !in_checkout && program != "sprag" && which::which(program).is_err() {
        return Err(runner.lacks(program));
    }
    match model.filter(|_| runner.needs_model()) {
        Some(Some(model)) => runner.model(model)?.credential().map(drop),
        Some(None) => Err("it has no model; set its `model` to PROVIDER/MODEL".to_owned()),
        None => Ok(()),
    }
}
