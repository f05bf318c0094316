use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
};
use sprag_protocol::api::{BUNDLE_TYPE, Bundle, Workflow};
use sprag_service::{
    Error, Service,
    http::{self, Bytes, Path, Person},
};

pub async fn push(
    State(service): State<Service>,
    _: Person,
    Path(name): Path<String>,
    headers: HeaderMap,
    Bytes(body): Bytes,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.push(&bundle(&name, &headers, &body)?, Some(&name)).await?))
}

/// Stores a definition that no name points to, for a start to give by its hash.
pub async fn store(
    State(service): State<Service>,
    _: Person,
    headers: HeaderMap,
    Bytes(body): Bytes,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.push(&bundle("workflow", &headers, &body)?, None).await?))
}

pub async fn describe(
    State(service): State<Service>,
    _: Person,
    Path(name): Path<String>,
) -> Result<Json<Workflow>, Error> {
    Ok(Json(service.describe(&name).await?))
}

fn bundle(name: &str, headers: &HeaderMap, body: &[u8]) -> Result<Bundle, Error> {
    if headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|media| media.as_bytes().starts_with(BUNDLE_TYPE.as_bytes()))
    {
        return http::parse(body);
    }
    let text = str::from_utf8(body).map_err(|why| {
        Error::invalid(format!("the file is not UTF-8 ({why}); save it as UTF-8"))
    })?;
    Ok(Bundle::of(&format!("{name}.yaml"), text))
}
