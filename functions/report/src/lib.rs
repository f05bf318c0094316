//! Takes what sandboxes and workers send in.

mod tasks;
mod transcript;

use axum::{Json, extract::State};
use sprag_protocol::{
    github::{Lent, Need},
    sandbox::{MAX_REPORT, Orders, Report},
};
use sprag_run::{Input, Known, Seen};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, SandboxOnRun},
};

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default()
        .post("/v1/runs/{run}/reports", Access::Sandbox, "Report from a sandbox", report)
        .post(
            "/v1/runs/{run}/credentials",
            Access::Sandbox,
            "Mint a token for a repository",
            credentials,
        )
        .merge(tasks::routes())
        .merge(transcript::routes())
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

async fn credentials(
    State(service): State<Service>,
    SandboxOnRun(run, sandbox): SandboxOnRun,
    Body(need): Body<Need>,
) -> Result<Json<Lent>, Error> {
    Ok(Json(service.lend_token(run, sandbox, need).await?))
}
