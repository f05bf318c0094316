//! What the forms do. Each needs the scope that its route in the API does.

use axum::{Form, extract::Path, http::StatusCode, response::Redirect};
use serde::Deserialize;
use sprag_protocol::{
    InvocationId,
    access::Scope,
    api,
    steer::{Action, Outcome, Steer},
};
use sprag_run::{Input, Known};
use sprag_service::Error;

use crate::{links, parts::form::Sent, session::Viewer};

type Done = Result<Redirect, Error>;

fn conflict(why: impl Into<String>) -> Error {
    Error::new(StatusCode::CONFLICT, why)
}

pub async fn start(viewer: Viewer, Path(name): Path<String>, Form(sent): Form<Sent>) -> Done {
    viewer.person.may(Scope::Start, Some(&name))?;
    let request = api::Start { input: sent.data()?, ..api::Start::default() };
    let key = format!("console {}", sent.get("key")?);
    let started = viewer.service.start(&name, request, Some(key.as_bytes()), viewer.person.name);
    Ok(Redirect::to(&links::run(started.await?.view().await?.id)))
}

pub async fn answer(viewer: Viewer, Path(run): Path<String>, Form(sent): Form<Sent>) -> Done {
    let id = viewer.run(Scope::Answer, &run).await?;
    let visit = sent.get("visit")?.parse().map_err(|_| Error::invalid("`visit` is a number"))?;
    let (gate, event) = (sent.get("gate")?.to_owned(), sent.get("event")?.to_owned());
    let mut known = Known::default();
    let data = known.values.record(sent.data()?)?;
    let input = Input::Answer { gate, visit, event, data, by: viewer.person.name };
    match viewer.service.apply(id, input, known).await {
        Ok(after) if after.moved => Ok(Redirect::to(&links::run(id))),
        Ok(_) => Err(conflict(
            "this page is stale: the gate has had this same answer already, and took it once",
        )),
        Err(error) if error.status() == StatusCode::CONFLICT => {
            let gates = viewer.service.look(id).await?.view().await?.gates;
            Err(match gates.iter().any(|gate| gate.visit == visit) {
                true => error,
                false => conflict(
                    "this page is stale: the gate was answered or has changed since you opened \
                     it, so your answer was not taken. Reload the run to see it as it is now",
                ),
            })
        }
        Err(error) => Err(error),
    }
}

#[derive(Deserialize)]
pub struct Steering {
    key: String,
    action: Action,
    #[serde(default)]
    text: String,
    turn: Option<u64>,
}

pub async fn steer(viewer: Viewer, Path(run): Path<String>, Form(sent): Form<Steering>) -> Done {
    let id = viewer.run(Scope::Steer, &run).await?;
    let Steering { key, action, text, turn } = sent;
    let speaks = matches!(action, Action::Message | Action::Interrupt);
    let text = if speaks { text.replace("\r\n", "\n") } else { String::new() };
    let request = Steer { key, action, text, turn: turn.map(InvocationId) };
    match viewer.service.steer(id, request, viewer.person.name).await? {
        Outcome::Queued | Outcome::Applied => Ok(Redirect::to(&links::run(id))),
        Outcome::Unsupported => Err(conflict("this agent's runner cannot take that")),
        Outcome::TooLate => {
            Err(conflict("that came too late, and changed nothing: the work had ended"))
        }
    }
}

pub async fn resume(viewer: Viewer, Path(run): Path<String>, Form(sent): Form<Sent>) -> Done {
    let id = viewer.run(Scope::Steer, &run).await?;
    let limits = serde_json::from_value(sent.data()?.into())
        .map_err(|why| Error::invalid(format!("a limit is not valid: {why}")))?;
    viewer.service.resume(id, api::Resume { limits }, viewer.person.name).await?;
    Ok(Redirect::to(&links::run(id)))
}

pub async fn cancel(viewer: Viewer, Path(run): Path<String>) -> Done {
    let id = viewer.run(Scope::Steer, &run).await?;
    viewer.service.apply(id, Input::Cancel { by: viewer.person.name }, Known::default()).await?;
    Ok(Redirect::to(&links::run(id)))
}

#[derive(Deserialize)]
pub struct Seen {
    seq: u64,
}

pub async fn retry(viewer: Viewer, Path(run): Path<String>, Form(seen): Form<Seen>) -> Done {
    let id = viewer.run(Scope::Steer, &run).await?;
    let request = api::Retry { seq: Some(seen.seq), definition: None };
    viewer.service.retry(id, request, viewer.person).await?;
    Ok(Redirect::to(&links::run(id)))
}
