use axum::{Json, extract::State};
use sprag_protocol::{
    access::{Grant, Token},
    api::Page,
};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, Path},
};

pub fn routes() -> Routes {
    Routes::default()
        .get("/v1/tokens", Access::Owner, "List the named tokens", list)
        .post("/v1/tokens/{token}", Access::Owner, "Make a token with this name", create)
        .delete("/v1/tokens/{token}", Access::Owner, "Revoke the token with this name", revoke)
}

async fn list(State(service): State<Service>) -> Result<Json<Page<Token>>, Error> {
    Ok(Json(Page { items: service.tokens().await?, next: None }))
}

async fn create(
    State(service): State<Service>,
    Path(name): Path<String>,
    Body(grant): Body<Grant>,
) -> Result<Json<Token>, Error> {
    Ok(Json(service.create_token(name, grant).await?))
}

async fn revoke(
    State(service): State<Service>,
    Path(name): Path<String>,
) -> Result<Json<Token>, Error> {
    Ok(Json(service.revoke_token(&name).await?))
}
