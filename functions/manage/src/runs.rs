use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::Deserialize;
use sprag_protocol::{
    access::Scope,
    api::{self, ListedGate, Page},
};
use sprag_run::{Input, Known};
use sprag_service::{
    Access, Error, Person, Routes, Service,
    http::{Body, PersonOnRun, Query},
};
use sprag_store::Listing;

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;

pub fn routes() -> Routes {
    let (read, steer) = (Access::Person(Scope::Read), Access::Person(Scope::Steer));
    Routes::default()
        .get("/v1/runs", read, "List runs, newest first", list)
        .get("/v1/gates", read, "List open gates, longest waiting first", gates)
        .get("/v1/runs/{run}/history", read, "Read a run's steps", history)
        .get("/v1/runs/{run}/diff", read, "Read the change under review", diff)
        .post("/v1/runs/{run}/cancel", steer, "End a run", cancel)
        .post("/v1/runs/{run}/retry", steer, "Go on from a run's failure", retry)
        .post(
            "/v1/runs/{run}/migrate",
            Access::Person(Scope::Admin),
            "Move a run to another definition",
            migrate,
        )
        .post("/v1/runs/{run}/attach", steer, "Keep a workspace awake for a shell", attach)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paging<A> {
    after: Option<A>,
    limit: Option<usize>,
}

impl<A> Paging<A> {
    fn most(&self) -> usize {
        self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
    }
}

impl Paging<String> {
    async fn of(
        &self,
        service: &Service,
        person: &Person,
        listing: Listing,
    ) -> Result<Page<api::Run>, Error> {
        let Page { items, next } =
            service.list(person, listing, self.after.as_deref(), self.most()).await?;
        Ok(Page { items: items.into_iter().map(|(run, _)| run).collect(), next })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    after: Option<String>,
    limit: Option<usize>,
    workflow: Option<String>,
    status: Option<api::Status>,
}

async fn list(
    State(service): State<Service>,
    person: Person,
    Query(Which { after, limit, workflow, status }): Query<Which>,
) -> Result<Json<Page<api::Run>>, Error> {
    let listing = Listing::Runs {
        workflow: workflow.map(|name| format!("{name:.65}")),
        status: status.map(|status| status.to_string()),
    };
    Ok(Json(Paging { after, limit }.of(&service, &person, listing).await?))
}

async fn gates(
    State(service): State<Service>,
    person: Person,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<Page<ListedGate>>, Error> {
    let Page { items, next } = paging.of(&service, &person, Listing::Waiting).await?;
    let gates_of = |run: api::Run| {
        run.gates.into_iter().map(move |gate| ListedGate {
            run: run.id,
            workflow: run.workflow.clone(),
            gate,
        })
    };
    Ok(Json(Page { items: items.into_iter().flat_map(gates_of).collect(), next }))
}

async fn history(
    State(service): State<Service>,
    PersonOnRun(id, _): PersonOnRun,
    Query(paging): Query<Paging<u64>>,
) -> Result<Json<Page<api::Step>>, Error> {
    Ok(Json(service.look(id).await?.history(paging.after.unwrap_or(0), paging.most()).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AtGate {
    gate: Option<String>,
}

async fn diff(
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

async fn cancel(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(service.apply(id, Input::Cancel { by }, Known::default()).await?.view().await?))
}

async fn attach(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<api::Attach>,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(
        service.apply(id, Input::Attach { request, by }, Known::default()).await?.view().await?,
    ))
}

async fn retry(
    State(service): State<Service>,
    PersonOnRun(id, _): PersonOnRun,
    person: Person,
    Body(request): Body<api::Retry>,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(service.retry(id, request, person).await?.view().await?))
}

async fn migrate(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<api::Migrate>,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(service.migrate(id, request, by).await?.view().await?))
}
