//! How each runner is set up: with one model, by way of the custodian, and no other traffic.
//!
//! Turns of one agent share a home and may run at once, so a file there holds only what is the
//! same for all of them. The rest, and every secret, is in the environment.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use sprag_protocol::{model::Model, runner::Runner, sandbox::StandIn};

pub(super) use self::codex::failed;
use super::volume::Cell;

/// A held pick is one tool call, and may wait for a person. This is as long as a timer can be.
const LONGEST_CALL_MS: i32 = i32::MAX;

/// What an agent is started for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// A turn, whose menu this program serves.
    Turn { menu: &'a Path },
    /// Its own interface, for a person.
    Terminal,
}

/// What sets an agent up, and what names the program of its own interface.
type Profile = (fn(&mut Cell, &Wishes), fn(&Model) -> Vec<String>);

struct Wishes<'a> {
    purpose: Purpose<'a>,
    model: Model,
    thinking: Option<&'a str>,
    stand_in: &'a StandIn,
}

/// Fits `cell` out for `runner`, and returns the program to run there.
pub(super) fn equip(
    cell: &mut Cell,
    runner: &Runner,
    purpose: Purpose,
    model: Option<&str>,
    thinking: Option<&str>,
    stand_in: Option<&StandIn>,
) -> anyhow::Result<Vec<String>> {
    let told = [("SPRAG_MODEL", model), ("SPRAG_THINKING", thinking)];
    cell.set(told.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let (equip, terminal): Profile = match runner {
        Runner::Claude => (claude::equip, |_| vec!["claude".into()]),
        Runner::Codex => (codex::equip, codex::terminal),
        Runner::Gemini => (gemini::equip, gemini::terminal),
        Runner::Opencode => (opencode::equip, |_| vec!["opencode".into()]),
        Runner::Acp(_) if matches!(purpose, Purpose::Terminal) => {
            bail!("an `acp` runner has no interface for a person; give `interactive` an `argv`")
        }
        Runner::Acp(argv) | Runner::Command(argv) => {
            if let (Some(Ok(model)), Some(stand_in)) = (model.map(Model::parse), stand_in) {
                let (key, url) = model.variables();
                cell.set([(key, &stand_in.key), (url, &stand_in.url)]);
            }
            return Ok(argv.clone());
        }
    };
    let model = runner.model(model.context("it has no model")?).map_err(anyhow::Error::msg)?;
    let stand_in = stand_in.with_context(|| {
        format!("there is no API key for {} in {}", model.provider, model.variables().0)
    })?;
    let argv = match purpose {
        Purpose::Turn { .. } => runner.argv(),
        Purpose::Terminal => terminal(&model),
    };
    ensure!(cell.finds(&argv[0]), runner.lacks(&argv[0]));
    equip(cell, &Wishes { purpose, model, thinking, stand_in });
    Ok(argv)
}

/// Whether the menu is in the agent's own settings, since only those can lift its limit on a call.
pub(super) fn configures_menu(runner: &Runner) -> bool {
    matches!(runner, Runner::Codex | Runner::Gemini)
}

/// The mode to put a session in. Claude Code's first has another model judge each tool call.
pub(super) fn mode(runner: &Runner) -> Option<&'static str> {
    (*runner == Runner::Claude).then_some("default")
}

/// Whether a cancel during a call to its model wipes the whole prompt, and every step taken since,
/// from its conversation. Such an agent also drops a prompt whose first call fails.
pub(super) fn forgets_when_cancelled(runner: &Runner) -> bool {
    *runner == Runner::Gemini
}
