//! Extractors that parse a request, and give what [`Routes`](crate::Routes) found of its caller.
//! Every rejection is a problem document.

use axum::{
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use sprag_protocol::{
    RunId, SandboxId,
    api::{BUNDLE_TYPE, Bundle, MAX_BODY},
};

use crate::{Caller, Error, Person, Service};

/// An oversized body is read this far and dropped, so that its sender gets the reply, not a reset.
const MOST_DRAINED: usize = 32 << 20;

/// The `{run}` of the path, and who asks for it.
pub struct OnRun(pub RunId, pub Caller);

/// The `{run}` of the path, and the name of the person who asks for it.
pub struct PersonOnRun(pub RunId, pub String);

/// The `{run}` of the path, and which of its sandboxes is calling.
pub struct SandboxOnRun(pub RunId, pub SandboxId);

/// The `Idempotency-Key` header, if it is there.
pub struct IdempotencyKey(pub Option<Vec<u8>>);

macro_rules! authorised {
    ($($type:ty: $found:pat => $value:expr,)*) => {$(
        impl FromRequestParts<Service> for $type {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self, Error> {
                match (parts.extensions.get::<Caller>(), parts.extensions.get::<RunId>()) {
                    $found => Ok($value),
                    _ => Err(Error::forbidden("this route is not for this caller")),
                }
            }
        }
    )*};
}

authorised! {
    Caller: (Some(caller), _) => caller.clone(),
    Person: (Some(Caller::Person(person)), _) => person.clone(),
    OnRun: (Some(caller), Some(run)) => Self(*run, caller.clone()),
    PersonOnRun: (Some(Caller::Person(person)), Some(run)) => Self(*run, person.name.clone()),
    SandboxOnRun: (Some(Caller::Sandbox(run, sandbox)), _) => Self(*run, *sandbox),
}

impl FromRequestParts<Service> for IdempotencyKey {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self, Error> {
        Ok(Self(
            parts
                .headers
                .get("idempotency-key")
                .map(|key| key.as_bytes().to_vec())
                .filter(|key| !key.is_empty()),
        ))
    }
}

/// The path's parameters.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Service> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        let parsed = extract::Path::from_request_parts(parts, service).await;
        parsed
            .map(|path| Self(path.0))
            .map_err(|why| Error::new(StatusCode::BAD_REQUEST, why.body_text()))
    }
}

/// The query's parameters.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Service> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self, Error> {
        let parsed = extract::Query::try_from_uri(&parts.uri);
        parsed
            .map(|query| Self(query.0))
            .map_err(|why| Error::new(StatusCode::BAD_REQUEST, why.body_text()))
    }
}

/// The body, of at most `LIMIT` bytes.
pub struct Bytes<const LIMIT: usize = MAX_BODY>(pub Vec<u8>);

impl<const LIMIT: usize> FromRequest<Service> for Bytes<LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Service) -> Result<Self, Error> {
        let (mut chunks, mut body, mut length) =
            (request.into_body().into_data_stream(), Vec::new(), 0);
        while let Some(chunk) = chunks.next().await.filter(|_| length <= MOST_DRAINED) {
            let chunk = chunk.map_err(|why| {
                Error::new(StatusCode::BAD_REQUEST, format!("the body was cut short: {why}"))
            })?;
            length += chunk.len();
            if length <= LIMIT {
                body.extend_from_slice(&chunk);
            }
        }
        if length > LIMIT {
            return Err(Error::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than the limit of {} MiB", LIMIT >> 20),
            ));
        }
        Ok(Self(body))
    }
}

/// The body as JSON, whatever its declared type. An empty one is `{}`.
pub struct Body<T, const LIMIT: usize = MAX_BODY>(pub T);

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest<Service> for Body<T, LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Error> {
        let Bytes(body) = Bytes::<LIMIT>::from_request(request, service).await?;
        parse(&body).map(Self)
    }
}

/// A workflow: one file, or a [`Bundle`] of several.
pub struct WorkflowFile {
    bundled: bool,
    body: Vec<u8>,
}

impl FromRequest<Service> for WorkflowFile {
    type Rejection = Error;

    async fn from_request(request: Request, service: &Service) -> Result<Self, Error> {
        let media = request.headers().get(header::CONTENT_TYPE);
        let bundled =
            media.is_some_and(|media| media.as_bytes().starts_with(BUNDLE_TYPE.as_bytes()));
        Ok(Self { bundled, body: Bytes::<MAX_BODY>::from_request(request, service).await?.0 })
    }
}

impl WorkflowFile {
    /// Its files. A lone one goes by `name`.
    pub fn bundle(&self, name: &str) -> Result<Bundle, Error> {
        if self.bundled {
            return parse(&self.body);
        }
        let text = str::from_utf8(&self.body).map_err(|why| {
            Error::invalid(format!("the file is not UTF-8 ({why}); save it as UTF-8"))
        })?;
        Ok(Bundle::of(&format!("{name}.yaml"), text))
    }
}

/// Reads a JSON body.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|why| {
        match why.is_data() {
            true => Error::invalid(format!("bad body: {why}")),
            false => Error::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {why}")),
        }
    })
}
