use axum::{Json, extract::State};
use sprag_protocol::transcript::{Batch, Stored};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, SandboxOnRun},
};

pub fn routes() -> Routes {
    let summary = "Store a batch of a sandbox's transcript";
    Routes::default().post("/v1/runs/{run}/transcript", Access::Sandbox, summary, store)
}

async fn store(
    State(service): State<Service>,
    SandboxOnRun(run, sandbox): SandboxOnRun,
    Body(batch): Body<Batch>,
) -> Result<Json<Stored>, Error> {
    Ok(Json(Stored { seq: service.store_transcript(run, sandbox, batch).await? }))
}
