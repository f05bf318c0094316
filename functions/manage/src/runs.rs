use axum::{Json, extract::State};
use serde::Deserialize;
use sprag_protocol::api::{self, ListedGate, Page};
use sprag_run::{Input, Known};
use sprag_service::{
    Error, Service,
    http::{Body, Person, PersonOnRun, Query},
};
use sprag_store::Listing;

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging<A> {
    after: Option<A>,
    limit: Option<usize>,
}

impl<A> Paging<A> {
    fn most(&self) -> usize {
        self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
    }
}

impl Paging<String> {
    async fn of(&self, service: &Service, listing: Listing) -> Result<Page<api::Run>, Error> {
        let after = self.after.as_deref().filter(|after| !after.is_empty());
        if after.is_some_and(|after| after.len() > 64) {
            return Err(Error::invalid("`after` must be the `next` of an earlier page"));
        }
        service.list(listing, after, self.most()).await
    }
}

pub async fn list(
    State(service): State<Service>,
    _: Person,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<Page<api::Run>>, Error> {
    Ok(Json(paging.of(&service, Listing::Runs).await?))
}

pub async fn gates(
    State(service): State<Service>,
    _: Person,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<Page<ListedGate>>, Error> {
    let Page { items, next } = paging.of(&service, Listing::Waiting).await?;
    let gates_of = |run: api::Run| {
        run.gates.into_iter().map(move |gate| ListedGate {
            run: run.id,
            workflow: run.workflow.clone(),
            gate,
        })
    };
    Ok(Json(Page { items: items.into_iter().flat_map(gates_of).collect(), next }))
}

pub async fn history(
    State(service): State<Service>,
    PersonOnRun(id, _): PersonOnRun,
    Query(paging): Query<Paging<u64>>,
) -> Result<Json<Page<api::Step>>, Error> {
    Ok(Json(service.look(id).await?.history(paging.after.unwrap_or(0), paging.most()).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AtGate {
    gate: Option<String>,
}

pub async fn diff(
    State(service): State<Service>,
    PersonOnRun(id, _): PersonOnRun,
    Query(at): Query<AtGate>,
) -> Result<Json<api::Diff>, Error> {
    let mut snapshot = service.look(id).await?;
    Ok(Json(
        snapshot
            .read(|run, definition, known| run.diff(definition, &known.values, at.gate.as_deref()))
            .await?,
    ))
}

pub async fn cancel(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(service.apply(id, Input::Cancel { by }, Known::default()).await?.view().await?))
}

pub async fn attach(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<api::Attach>,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(
        service.apply(id, Input::Attach { request, by }, Known::default()).await?.view().await?,
    ))
}
