//! The `interactive` invocation: a program on a terminal that outlives any one attachment.

mod joinable;
mod replay;

use serde_json::json;
use sprag_protocol::{
    InvocationId,
    invocation::Interactive,
    sandbox::{News, StandIn},
};
use tokio_util::sync::CancellationToken;

pub(super) use self::joinable::Joinable;
use super::{
    Harness,
    profiles::{self, Purpose},
    terminals::{SHELL, Terminal},
};

/// It starts before anybody is there to say what kind of terminal they have.
const KIND: &str = "xterm-256color";

impl Harness {
    /// Runs the program, once the run has noted that it must never be run again.
    pub(super) async fn run_interactive(
        &self,
        order: InvocationId,
        program: Interactive,
        stand_in: Option<StandIn>,
        stop: &CancellationToken,
    ) -> Option<News> {
        if !self.report(order, News::Began { order }).await {
            return None;
        }
        Some(match self.open_terminal(program, stand_in) {
            Ok(terminal) => {
                let exit_code = self.volume.terminals.host(order, terminal, stop).await;
                News::Output { order, output: json!({ "exit_code": exit_code }) }
            }
            Err(error) => News::Error { order, reason: format!("{error:#}") },
        })
    }

    fn open_terminal(
        &self,
        Interactive { argv, agent, runner, model, access, cwd }: Interactive,
        stand_in: Option<StandIn>,
    ) -> anyhow::Result<Terminal> {
        let cwd = cwd.as_deref();
        let (mut cell, argv) = match agent.zip(runner) {
            Some((agent, runner)) => {
                let home = format!("agent-{agent}");
                let mut cell = self.volume.cell(&home, access, cwd, &runner.argv()[0])?;
                let (model, stand_in) = (model.as_deref(), stand_in.as_ref());
                let argv =
                    profiles::equip(&mut cell, &runner, Purpose::Terminal, model, None, stand_in)?;
                (cell, argv)
            }
            None => {
                let argv = argv.unwrap_or_else(|| SHELL.map(str::to_owned).to_vec());
                (self.volume.cell("commands", access, cwd, &argv[0])?, argv)
            }
        };
        cell.set([("TERM", KIND)]);
        Terminal::start(&cell, &argv, Some((24, 80)))
    }
}
