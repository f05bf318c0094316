//! A workspace's `setup`, which each sandbox runs before its first agent, command or shell.

use std::time::Duration;

use anyhow::{Context, ensure};
use sprag_protocol::sandbox::News;

use super::{
    Harness,
    process::{Output, Process, last_words},
};

const TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Harness {
    /// Says whether work can begin. If not, the run has been told why.
    pub(super) async fn set_up(&self) -> bool {
        let once = async || {
            let Err(error) = self.run_setup().await else { return true };
            self.report_checkout(News::Broken { reason: format!("its `setup` failed: {error:#}") })
                .await;
            false
        };
        *self.set_up.get_or_init(once).await
    }

    async fn run_setup(&self) -> anyhow::Result<()> {
        let Some(argv) = &self.volume.plan.setup else { return Ok(()) };
        let mut process = Process::start(&self.volume.setup_cell(&argv[0])?, argv, Output::Tailed)?;
        let status = tokio::time::timeout(TIMEOUT, process.child.wait())
            .await
            .context("it took more than 30 minutes")??;
        ensure!(status.success(), "{status}: {}", last_words(&process.end().await.1));
        Ok(())
    }
}
