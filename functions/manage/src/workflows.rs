use axum::{Json, extract::State};
use sprag_protocol::{
    access::Scope,
    api::{Page, Workflow},
};
use sprag_service::{
    Access, Error, Person, Routes, Service,
    http::{Path, WorkflowFile},
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/v1/workflows", Access::Person(Scope::Read), "List the pushed workflows' names", list)
        .put("/v1/workflows/{name}", Access::Person(Scope::Admin), "Push a workflow", push)
        .get("/v1/workflows/{name}", Access::Person(Scope::Read), "Read a workflow", describe)
        .post("/v1/definitions", Access::Owner, "Store a definition under its hash alone", store)
}

async fn push(
    State(service): State<Service>,
    Path(name): Path<String>,
    file: WorkflowFile,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.push(&file.bundle(&name)?, Some(&name)).await?))
}

async fn store(
    State(service): State<Service>,
    file: WorkflowFile,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.push(&file.bundle("workflow")?, None).await?))
}

async fn describe(
    State(service): State<Service>,
    Path(name): Path<String>,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.describe(&name).await?))
}

async fn list(State(service): State<Service>, person: Person) -> Result<Json<Page<String>>, Error> {
    let mut items = service.workflow_names().await?;
    items.retain(|name| person.grant.reaches(name));
    Ok(Json(Page { items, next: None }))
}
