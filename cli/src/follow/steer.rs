//! `steer`.

use std::{process::ExitCode, time::Duration};

use sprag_client::Call;
use sprag_protocol::{
    InvocationId, RunId,
    api::Status,
    steer::{Action, Outcome, Steer, Steered},
};
use tokio::time::{Instant, timeout_at};

use crate::{deployment::Deployment, print};

/// A message waits for the agent's tool call to end, which can take hours.
const HEARD_WITHIN: Duration = Duration::from_secs(30);

pub fn request(action: Action, text: String, turn: Option<InvocationId>) -> Steer {
    Steer { key: uuid::Uuid::new_v4().to_string(), action, text, turn }
}

/// Sends an intervention, and waits a while for a queued message's outcome.
pub async fn send(deployment: &Deployment, id: RunId, steer: &Steer) -> anyhow::Result<Outcome> {
    let (deadline, mut run) =
        (Instant::now() + HEARD_WITHIN, deployment.run(&id.to_string()).await?);
    loop {
        let Steered { outcome } =
            deployment.send(Call::post(format!("/v1/runs/{id}/steer"), steer)).await?;
        if outcome != Outcome::Queued || run.status == Status::Paused {
            return Ok(outcome);
        }
        match timeout_at(deadline, super::next(deployment, id, run.seq)).await {
            Ok(later) => run = later?,
            Err(_) => return Ok(outcome),
        }
    }
}

pub fn verdict(action: Action, outcome: Outcome) -> &'static str {
    match (outcome, action) {
        (Outcome::Applied, Action::Pause) => "Applied: the run is paused.",
        (Outcome::Applied, Action::Stop) => "Applied: the turn is stopped.",
        (Outcome::Applied, _) => "Applied: the agent has the message.",
        (Outcome::Queued, _) => {
            "Queued: the agent has yet to hear it. The transcript will say when it has."
        }
        (Outcome::Unsupported, _) => "Unsupported: this agent's runner cannot take it.",
        (Outcome::TooLate, Action::Pause) => "Too late: the run has ended.",
        (Outcome::TooLate, _) => "Too late: no turn is open for it.",
    }
}

pub async fn steer(
    deployment: &Deployment,
    run: &str,
    steer: Steer,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let id = deployment.run(run).await?.id;
    let outcome = send(deployment, id, &steer).await?;
    if json {
        print::json(&Steered { outcome });
    } else {
        say!("{}", verdict(steer.action, outcome));
    }
    if (steer.action, outcome) == (Action::Pause, Outcome::Applied) {
        tell!("To go on: sprag resume {}{}", id.short(), deployment.flag());
    }
    Ok(print::exit_code(matches!(outcome, Outcome::Applied | Outcome::Queued)))
}
