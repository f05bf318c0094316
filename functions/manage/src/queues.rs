use axum::{Json, extract::State};
use sprag_protocol::{
    InvocationId,
    access::Scope,
    api,
    worker::{ByHand, Queue, Rate},
};
use sprag_run::{Input, Known, WorkerInput};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, Path, PersonOnRun},
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/v1/queues/{queue}", Access::Person(Scope::Work), "Read a queue", read)
        .put("/v1/queues/{queue}", Access::Person(Scope::Admin), "Set a queue's rate limit", limit)
        .post(
            "/v1/runs/{run}/tasks/{id}",
            Access::Person(Scope::Answer),
            "Complete a task by hand",
            complete,
        )
}

async fn read(
    State(service): State<Service>,
    Path(queue): Path<String>,
) -> Result<Json<Queue>, Error> {
    Ok(Json(service.queue(&queue, None).await?))
}

async fn limit(
    State(service): State<Service>,
    Path(queue): Path<String>,
    Body(rate): Body<Rate>,
) -> Result<Json<Queue>, Error> {
    Ok(Json(service.queue(&queue, Some(rate)).await?))
}

async fn complete(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Path((_, task)): Path<(String, InvocationId)>,
    Body(ByHand { output, reason }): Body<ByHand>,
) -> Result<Json<api::Run>, Error> {
    let mut known = Known::default();
    let input = WorkerInput::ByHand {
        output: known.values.keep(output.into())?,
        reason: format!("{reason:.1000}"),
    };
    Ok(Json(service.apply(id, Input::Work { task, input, by }, known).await?.view().await?))
}
