//! The `command` invocation.

use std::time::Duration;

use serde_json::json;
use sprag_protocol::{
    InvocationId,
    sandbox::{Access, Command, News},
    transcript::Stop,
};
use tokio_util::sync::CancellationToken;

use super::{Harness, spares::Kind};
use crate::shell::quoted;

impl Harness {
    /// Runs a command, once the run has noted that it must never be run again.
    pub(super) async fn run_command(
        &self,
        order: InvocationId,
        command: Command,
        stop: &CancellationToken,
    ) -> Option<News> {
        if !self.report(order, News::Began { order }).await {
            return None;
        }
        let Command { argv, env, cwd, timeout_ms } = command;
        let narrator = self.narrator(order, None);
        narrator.note(format!("$ {}", as_typed(&argv)));
        let started = async {
            let mut cell = self.volume.cell("commands", Access::Write, cwd.as_deref(), &argv[0])?;
            cell.set(env);
            self.spare(Kind::Warden)?.send_on(cell, argv).await
        };
        let mut process = match started.await {
            Ok(process) => process,
            Err(error) => {
                narrator.end(Stop::Error, format!("{error:#}"));
                return Some(News::Error { order, reason: format!("{error:#}") });
            }
        };
        process.narrate(&narrator);
        let ended = stop
            .run_until_cancelled(tokio::time::timeout(
                Duration::from_millis(timeout_ms),
                process.child.wait(),
            ))
            .await;
        let (status, tail) = process.end().await;
        let (outcome, exit_code) = match (ended?, status.and_then(|status| status.code())) {
            (Err(_), _) => ("timeout", None),
            (Ok(_), None) => ("killed", None),
            (Ok(_), code) => ("exited", code),
        };
        match exit_code {
            Some(0) => narrator.end(Stop::EndOfTurn, String::new()),
            Some(code) => narrator.end(Stop::Error, format!("it exited with {code}")),
            None if outcome == "timeout" => narrator.end(Stop::Limit, "it ran out of time".into()),
            None => narrator.end(Stop::Error, "it was killed".into()),
        }
        Some(News::Output {
            order,
            output: json!({ "outcome": outcome, "exit_code": exit_code, "tail": tail }),
        })
    }
}

/// A command as somebody would type it in a shell.
fn as_typed(argv: &[String]) -> String {
    match argv {
        [shell, flag, script] if shell == "sh" && flag == "-c" => script.trim_end().to_owned(),
        _ => argv.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
    }
}
