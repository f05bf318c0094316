//! The two-pane view: states and steps on the left, and the chosen one on the right.

mod detail;
mod draw;
mod form;
mod keys;
mod model;
mod rows;
mod text;

use std::{io::stdout, time::Duration};

use anyhow::Context;
use ratatui::{
    DefaultTerminal,
    crossterm::{
        cursor::Show,
        event::{self, DisableBracketedPaste, EnableBracketedPaste},
        execute,
    },
};
use serde_json::json;
use sprag_client::Call;
use sprag_protocol::{RunId, api, transcript::Event};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};

use self::{
    form::Deed,
    model::{Model, Sheet},
};
use super::{choice::FLAGS, gates::diff_at, steer, tidied, updates::Updates};
use crate::{
    answer,
    deployment::Deployment,
    look::{self, transcript},
};

/// How often keys are read, and the most often that the screen is drawn.
const FRAME: Duration = Duration::from_millis(20);
/// How often it is drawn for its clocks alone.
const CLOCKS: Duration = Duration::from_millis(500);
const FIRST_EVENTS: usize = 200;
const OLDER_EVENTS: usize = 2000;

/// What comes of work that the view does not wait for.
enum Done {
    News(String),
    Sheet(Sheet),
    Older(Vec<Event>),
}

/// The terminal, which is put back as it was however the view ends.
struct Screen(DefaultTerminal);

impl Screen {
    fn take() -> anyhow::Result<Self> {
        let screen = Self(ratatui::try_init().context("cannot use this terminal; try --plain")?);
        execute!(stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(stdout(), DisableBracketedPaste, Show);
        let _ = ratatui::try_restore();
    }
}

/// Returns the run if it has ended when the view is left. With `own`, which is for a run that this
/// command started, the view closes as the run ends, unless somebody is reading.
pub async fn show(
    deployment: &Deployment,
    run: api::Run,
    own: bool,
) -> anyhow::Result<Option<api::Run>> {
    let (id, tail) = (run.id, transcript::tail(deployment, run.id, None, FIRST_EVENTS).await?);
    let mut updates = Updates::after(deployment, id, 0, tail.last().map_or(0, |event| event.seq));
    let (mut model, mut work) = (Model::new(run, tail), JoinSet::new());
    let (mut terminated, mut frames) =
        (signal(SignalKind::terminate())?, tokio::time::interval(FRAME));
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut screen, mut drawn, mut loading) = (Screen::take()?, None::<Instant>, false);
    'view: while !(own
        && model.run.status.is_over()
        && model.chosen.is_none()
        && model.sheet.is_none())
    {
        tokio::select! {
            update = updates.next() => {
                let waited = look::waits(&model.run).next();
                model.update(update?);
                if look::waits(&model.run).any(|wait| Some(wait) != waited) {
                    deployment.renew_environment().await;
                }
                drawn = None;
            }
            Some(done) = work.join_next() => {
                match done? {
                    Ok(Done::News(news)) => model.news = Some(news),
                    Ok(Done::Sheet(sheet)) => model.sheet = Some(sheet),
                    Ok(Done::Older(events)) => {
                        loading = events.is_empty();
                        events.into_iter().rev().for_each(|event| model.stored.push_front(event));
                    }
                    Err(error) => model.news = Some(format!("Refused: {error:#}")),
                }
                drawn = None;
            }
            _ = terminated.recv() => break,
            _ = frames.tick() => {
                while event::poll(Duration::ZERO)? {
                    drawn = None;
                    match model.input(event::read()?) {
                        Some(Deed::Leave) => break 'view,
                        Some(Deed::Attach) => {
                            drop(screen);
                            model.news = attach(&model.run).await.err().map(|why| format!("{why:#}"));
                            screen = Screen::take()?;
                        }
                        Some(deed) => {
                            if matches!(deed, Deed::Steer(_)) {
                                model.news = Some("Sent; waiting for the outcome.".into());
                            }
                            work.spawn(carry_out(deployment.clone(), id, deed));
                        }
                        None => {}
                    }
                }
                if drawn.is_none_or(|drawn| drawn.elapsed() > CLOCKS) {
                    let mut wants_older = false;
                    screen.0.draw(|frame| wants_older = draw::draw(frame, &mut model, deployment))?;
                    drawn = Some(Instant::now());
                    if wants_older && !std::mem::replace(&mut loading, true) {
                        let (deployment, before) = (deployment.clone(), model.stored[0].seq);
                        work.spawn(async move {
                            transcript::tail(&deployment, id, Some(before), OLDER_EVENTS).await.map(Done::Older)
                        });
                    }
                }
            }
        }
    }
    drop(screen);
    Ok(if model.run.status.is_over() { Some(tidied(deployment, model.run).await) } else { None })
}

async fn carry_out(deployment: Deployment, run: RunId, deed: Deed) -> anyhow::Result<Done> {
    let post = async |what: &str, news: &str| {
        deployment
            .send::<api::Run>(Call::post(format!("/v1/runs/{run}/{what}"), &json!({})))
            .await?;
        Ok(Done::News(news.to_owned()))
    };
    match deed {
        Deed::Answer(gate, answer) => {
            answer::send(&deployment, run, &gate, &answer).await?;
            Ok(Done::News(format!(
                "Answered {} at {}, visit {}.",
                answer.event, gate.id, gate.visit
            )))
        }
        Deed::Diff(Some(ref gate @ api::Gate { commit: Some(ref commit), .. })) => {
            let text = diff_at(&deployment, run, gate)
                .await?
                .context("this gate has no change to show")?;
            Ok(Done::Sheet(Sheet { title: format!("Commit {commit:.12}"), text, top: 0 }))
        }
        Deed::Diff(_) => {
            let api::Diff { commit, text, .. } =
                look::read_diff(&deployment, &run.to_string(), None).await?;
            Ok(Done::Sheet(Sheet { title: format!("Commit {commit:.12}"), text, top: 0 }))
        }
        Deed::Steer(request) => {
            let outcome = steer::send(&deployment, run, &request).await?;
            Ok(Done::News(steer::verdict(request.action, outcome).to_owned()))
        }
        Deed::Resume => post("resume", "Applied: the run goes on.").await,
        Deed::Cancel => post("cancel", "Cancelled.").await,
        Deed::Attach | Deed::Leave => unreachable!("the view does these itself"),
    }
}

/// In a process of its own, whose reader of the keyboard ends with it.
async fn attach(run: &api::Run) -> anyhow::Result<()> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(["attach", &run.id.to_string()]);
    if let Some(waiting) = run.workspaces.iter().find(|workspace| workspace.interactive) {
        command.args(["--workspace", &waiting.id.to_string()]);
    }
    command.envs(FLAGS.get().into_iter().flat_map(|flags| flags.passed_on.clone()));
    // Ctrl-C while it waits for the sandbox is for it alone.
    let _interrupts = signal(SignalKind::interrupt())?;
    let status = command.status().await?;
    anyhow::ensure!(status.success(), "`sprag attach {}` ended with {status}", run.id.short());
    Ok(())
}
