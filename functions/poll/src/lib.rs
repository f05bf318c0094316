//! Holds requests open until a run has news for them. It never writes.

use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::Deserialize;
use sprag_protocol::{
    InvocationId,
    access::Scope,
    api,
    sandbox::{Orders, Polled},
    turn::Receipt,
};
use sprag_service::{
    Access, Caller, Error, Routes, Service,
    http::{OnRun, Path, PersonOnRun, Query, SandboxOnRun},
};

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default()
        .get(
            "/v1/runs/{run}",
            Access::Person(Scope::Read),
            "Read a run, or wait for it to move",
            run,
        )
        .get("/v1/runs/{run}/orders", Access::Sandbox, "Read a sandbox's orders", orders)
        .get(
            "/v1/runs/{run}/turns/{turn}/picks/{pick}",
            Access::SandboxOr(Scope::Read),
            "Read a pick's receipt, or wait for its answer",
            receipt,
        )
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Until {
    after: u64,
    wait: f64,
}

async fn run(
    State(service): State<Service>,
    PersonOnRun(id, _): PersonOnRun,
    Query(until): Query<Until>,
) -> Result<Json<api::Run>, Error> {
    let run = service.wait(
        id,
        until.wait,
        |run, definition, known| run.view(definition, &known.values),
        |run| run.seq > until.after,
    );
    Ok(Json(run.await?))
}

async fn orders(
    State(service): State<Service>,
    SandboxOnRun(id, sandbox): SandboxOnRun,
    Query(until): Query<Until>,
) -> Result<Json<Polled<Orders>>, Error> {
    let orders = service.poll(
        id,
        until.wait,
        |run, definition, known| run.orders(definition, &known.values, sandbox),
        |orders| orders.seq > until.after,
    );
    Ok(Json(orders.await?))
}

async fn receipt(
    State(service): State<Service>,
    OnRun(id, caller): OnRun,
    Path((_, turn, pick)): Path<(String, InvocationId, u32)>,
    Query(until): Query<Until>,
) -> Result<Json<Polled<Receipt>>, Error> {
    let answered = |receipt: &Receipt| !receipt.outstanding;
    Ok(Json(match caller {
        Caller::Sandbox(_, sandbox) => {
            let reader = Some(sandbox.workspace);
            service
                .poll(
                    id,
                    until.wait,
                    |run, _, known| run.receipt(known, reader, turn, pick),
                    answered,
                )
                .await?
        }
        Caller::Person(_) => {
            let reading = service
                .wait(
                    id,
                    until.wait,
                    |run, _, known| run.receipt(known, None, turn, pick),
                    answered,
                )
                .await?;
            Polled { reading, retry_after: None }
        }
    }))
}
