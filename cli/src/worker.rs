//! `worker`.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, bail};
use futures::{StreamExt, stream::FuturesUnordered};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use sprag_client::Call;
use sprag_protocol::{
    api::{MAX_BODY, Page},
    worker::{Poll, Task, Word},
};
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{
    commands::act::Worker,
    deployment::{Deployment, is_passing, segment, status_of},
};

/// EX_TEMPFAIL.
const LATER: i32 = 75;
const USUAL_DELAY_SECONDS: u32 = 30;

/// The least time between polls that find nothing, which a deployment on AWS answers at once.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Works until it is told to end, and then hands back the tasks that it holds.
pub async fn serve(deployment: &Deployment, options: &Worker) -> anyhow::Result<()> {
    which::which(&options.argv[0]).with_context(|| format!("cannot run `{}`", options.argv[0]))?;
    let (path, ending) =
        (format!("/v1/queues/{}/tasks", segment(&options.queue)), watch::Sender::new(false));
    let name =
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
    let (mut terminate, mut working) = (signal(SignalKind::terminate())?, FuturesUnordered::new());
    let mut interrupt = signal(SignalKind::interrupt())?;
    let poll = |most: usize, pause: Duration| {
        let call = Call::post(
            &path,
            &Poll { worker: Some(name.clone()), most: Some(most as u8), wait: 20.0 },
        );
        Box::pin(async move {
            let next = tokio::time::Instant::now() + pause;
            let page = deployment.send::<Page<Task>>(call).await?;
            if page.items.is_empty() {
                tokio::time::sleep_until(next).await;
            }
            anyhow::Ok(page)
        })
    };
    let (mut polling, mut pause) = (FuturesUnordered::new(), FIRST_PAUSE);
    tell!("Waiting for tasks on {}.", options.queue);
    loop {
        let room = usize::from(options.concurrency) - working.len();
        if room > 0 && polling.is_empty() {
            polling.push(poll(room, pause));
        }
        tokio::select! {
            Some(polled) = polling.next() => match polled {
                Ok(page) if page.items.is_empty() => pause = LONGEST_PAUSE.min(pause * 2),
                Ok(page) => {
                    pause = FIRST_PAUSE;
                    working.extend(page.items.into_iter().map(|task| work(deployment, &path, &options.argv, task, ending.subscribe())));
                }
                Err(error) if is_passing(&error) => tell!("Waiting for the deployment: {error}"),
                Err(error) => return Err(error),
            },
            Some(()) = working.next() => {}
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    ending.send_replace(true);
    working.collect::<()>().await;
    Ok(())
}

async fn work(
    deployment: &Deployment,
    path: &str,
    argv: &[String],
    task: Task,
    mut ending: watch::Receiver<bool>,
) {
    let say = async |word: &Word| {
        deployment.send::<Value>(Call::post(format!("{path}/{}", task.id), word)).await
    };
    let heartbeats = async {
        loop {
            tokio::time::sleep(Duration::from_millis(task.silence_ms / 3)).await;
            if let Err(error) = say(&Word::Heartbeat {}).await
                && !is_passing(&error)
            {
                return error;
            }
        }
    };
    let word = tokio::select! {
        biased;
        _ = ending.wait_for(|ending| *ending) => Word::Later { seconds: 0 },
        error = heartbeats => return tell!("A task of run {} was taken away: {error}", task.run.short()),
        word = run(argv, &task) => word.unwrap_or_else(|error| Word::Fail { reason: format!("{error:#}") }),
    };
    let said = match say(&word).await {
        Err(error) if status_of(&error) == Some(422) => {
            say(&Word::Fail { reason: format!("its output was refused: {error}") }).await
        }
        said => said,
    };
    match (said, word) {
        (Err(error), _) => tell!("A task of run {} was refused: {error}", task.run.short()),
        (_, Word::Fail { reason }) => tell!("A task of run {} failed: {reason}", task.run.short()),
        _ => {}
    }
}

/// Kills a program that is given up on, with what it started: its task goes to another worker.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

async fn run(argv: &[String], task: &Task) -> anyhow::Result<Word> {
    let mut program = Command::new(&argv[0]);
    program
        .args(&argv[1..])
        .env_remove("SPRAG_TOKEN")
        .env("SPRAG_RUN", task.run.to_string())
        .env("SPRAG_ATTEMPT", task.attempt.to_string());
    let mut child = program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let (mut input, text) =
        (child.stdin.take().expect("it is piped"), format!("{}\n", json!(task.input)));
    tokio::spawn(async move { input.write_all(text.as_bytes()).await });
    let output = child.wait_with_output().await?;
    group.0 = None;
    let (printed, complaint) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let (printed, complaint) =
        (printed.trim_start_matches('\u{feff}').trim(), complaint.trim_end());
    if !complaint.is_empty() {
        tell!("{complaint}");
    }
    Ok(match output.status.code() {
        Some(0) if printed.is_empty() => Word::Complete(Default::default()),
        Some(0) if printed.len() > MAX_BODY - 64 => {
            bail!("its output is larger than the limit of {} MiB", MAX_BODY >> 20)
        }
        Some(0) => Word::Complete(
            serde_json::from_str(printed).context("what it printed is not a JSON object")?,
        ),
        Some(LATER) => Word::Later { seconds: printed.parse().unwrap_or(USUAL_DELAY_SECONDS) },
        // Whatever killed it may be ending this worker too, and another may do better.
        None if task.attempt < 3 => Word::Later { seconds: 0 },
        _ => bail!(
            "{}: {}",
            output.status,
            &complaint[complaint.ceil_char_boundary(complaint.len().saturating_sub(2000))..]
        ),
    })
}
