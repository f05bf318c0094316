//! Takes what sandboxes send in.

use axum::{Json, Router, extract::State, routing::post};
use sprag_protocol::sandbox::{MAX_REPORT, Orders, Report};
use sprag_run::{Input, Known, Seen};
use sprag_service::{
    Error, Service,
    http::{Body, SandboxOnRun},
};

/// This function's routes.
pub fn routes() -> Router<Service> {
    Router::new().route("/v1/runs/{run}/reports", post(report))
}

/// Replies with the sandbox's orders, which saves it a poll; or 410 if it has no more to do.
async fn report(
    State(service): State<Service>,
    SandboxOnRun(run, sandbox): SandboxOnRun,
    Body(Report { news, checkout }): Body<Report, MAX_REPORT>,
) -> Result<Json<Orders>, Error> {
    let mut known = Known::default();
    let (news, seen) = (
        news.try_map(|output| known.values.keep(output))?,
        Seen::keep(checkout, &mut known.values)?,
    );
    let mut after = service.apply(run, Input::Report { sandbox, news, seen }, known).await?;
    Ok(Json(
        after.read(|run, definition, known| run.orders(definition, &known.values, sandbox)).await?,
    ))
}
