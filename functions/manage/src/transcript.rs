use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::Deserialize;
use sprag_protocol::{access::Scope, api::Page, transcript::Event};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{PersonOnRun, Query},
};

const USUAL_PAGE: usize = 200;
const LARGEST_PAGE: usize = 2000;

pub fn routes() -> Routes {
    let summary = "Read what a run's agents and commands said and did";
    Routes::default().get("/v1/runs/{run}/transcript", Access::Person(Scope::Read), summary, read)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Paging {
    /// Read forwards from this `seq`.
    after: Option<u64>,
    /// Read backwards from this `seq`. `next` is then the next `before`.
    before: Option<u64>,
    /// Read backwards from the end.
    tail: bool,
    limit: Option<usize>,
}

async fn read(
    State(service): State<Service>,
    PersonOnRun(run, _): PersonOnRun,
    Query(Paging { after, before, tail, limit }): Query<Paging>,
) -> Result<Json<Page<Event>>, Error> {
    let most = limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE);
    let page = match (after, before.is_some() || tail) {
        (Some(_), true) => return Err(Error::invalid("`after` goes without `before` and `tail`")),
        (_, true) => service.transcript_before(run, before, most).await?,
        (_, false) => service.transcript_after(run, after.unwrap_or(0), most).await?,
    };
    if page.items.is_empty() {
        // A run that does not exist has no transcript, rather than an empty one.
        service.look(run).await?;
    }
    Ok(Json(page))
}
