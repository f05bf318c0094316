use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::Deserialize;
use sprag_protocol::access::Scope;
use sprag_service::{
    Access, Routes, Service,
    http::{PersonOnRun, Query},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// The last step to take; else all of them.
    to: Option<u64>,
    /// Whether to write the steps out for `sprag test`.
    #[serde(default)]
    scenario: bool,
}

pub fn routes() -> Routes {
    let replay = async |State(service): State<Service>,
                        PersonOnRun(id, _): PersonOnRun,
                        Query(wanted): Query<Wanted>| {
        service.replay(id, wanted.to, wanted.scenario).await.map(Json)
    };
    Routes::default().get(
        "/v1/runs/{run}/replay",
        Access::Person(Scope::Read),
        "Take a run's steps again",
        replay,
    )
}
