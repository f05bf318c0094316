//! Takes agents' picks.

use axum::{Json, extract::State};
use sprag_protocol::{
    InvocationId,
    sandbox::MAX_REPORT,
    turn::{Pick, Receipt},
};
use sprag_run::{Input, Known, Seen};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, Path, SandboxOnRun},
};

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default().post(
        "/v1/runs/{run}/turns/{turn}/picks",
        Access::Sandbox,
        "Make a pick",
        pick,
    )
}

async fn pick(
    State(service): State<Service>,
    SandboxOnRun(run, sandbox): SandboxOnRun,
    Path((_, turn)): Path<(String, InvocationId)>,
    Body(Pick { pick, event, data, checkout }): Body<Pick, MAX_REPORT>,
) -> Result<Json<Receipt>, Error> {
    let mut known = Known::default();
    let (data, seen) = (known.values.record(data)?, Seen::keep(checkout, &mut known.values)?);
    let mut after =
        service.apply(run, Input::Pick { sandbox, turn, pick, event, data, seen }, known).await?;
    Ok(Json(
        after.read(|run, _, known| run.receipt(known, Some(sandbox.workspace), turn, pick)).await?,
    ))
}
