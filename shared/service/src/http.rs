//! Extractors that authenticate and parse a request. Every rejection is a problem document.

use std::collections::HashMap;

use axum::{
    Router,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{Method, StatusCode, Uri, header, request::Parts},
};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use sprag_protocol::{RunId, SandboxId, api::MAX_BODY};

use crate::{Caller, Error, Service};

/// An oversized body is read this far and dropped, so that its sender gets the reply, not a reset.
const MOST_DRAINED: usize = 32 << 20;

/// Gives routes their service, and errors for the requests that match none.
pub fn serve(routes: Router<Service>, service: Service) -> Router {
    let no_route = async |uri: Uri| Error::not_found(format!("there is no route {}", uri.path()));
    let no_method = async |method: Method, uri: Uri| {
        Error::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
    };
    routes.fallback(no_route).method_not_allowed_fallback(no_method).with_state(service)
}

fn forbidden(detail: &str) -> Error {
    Error::new(StatusCode::FORBIDDEN, detail)
}

impl FromRequestParts<Service> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        let unauthorized = |detail| Error::new(StatusCode::UNAUTHORIZED, detail);
        let header = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| unauthorized("there is no token; send `Authorization: Bearer TOKEN`"))?;
        service
            .parts
            .tokens
            .identify(token.trim())
            .ok_or_else(|| unauthorized("the token is not one of this deployment's"))
    }
}

/// The name of a caller who is not a sandbox.
pub struct Person(pub String);

impl FromRequestParts<Service> for Person {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        match Caller::from_request_parts(parts, service).await? {
            Caller::Person(name) => Ok(Self(name)),
            Caller::Sandbox(..) => {
                Err(forbidden("a sandbox's token opens only its own orders, picks and reports"))
            }
        }
    }
}

/// The `{run}` of the path, and who asks for it. A person may give any unique prefix of its id;
/// a sandbox may name only its own run.
pub struct OnRun(pub RunId, pub Caller);

impl FromRequestParts<Service> for OnRun {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        let caller = Caller::from_request_parts(parts, service).await?;
        let Path(path) =
            Path::<HashMap<String, String>>::from_request_parts(parts, service).await?;
        let run = match &caller {
            Caller::Person(_) => service.resolve(&path["run"]).await?,
            Caller::Sandbox(own, _) if path["run"].parse() == Ok(*own) => *own,
            Caller::Sandbox(..) => return Err(forbidden("this token is for another run")),
        };
        Ok(Self(run, caller))
    }
}

/// The `{run}` of the path, and the name of the person who asks for it.
pub struct PersonOnRun(pub RunId, pub String);

impl FromRequestParts<Service> for PersonOnRun {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        let Person(name) = Person::from_request_parts(parts, service).await?;
        Ok(Self(OnRun::from_request_parts(parts, service).await?.0, name))
    }
}

/// The `{run}` of the path, and which of its sandboxes is calling.
pub struct SandboxOnRun(pub RunId, pub SandboxId);

impl FromRequestParts<Service> for SandboxOnRun {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Error> {
        match OnRun::from_request_parts(parts, service).await? {
            OnRun(run, Caller::Sandbox(_, sandbox)) => Ok(Self(run, sandbox)),
            OnRun(_, Caller::Person(_)) => {
                Err(forbidden("only a sandbox's own token opens this route"))
            }
        }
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

/// Reads a JSON body.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|why| {
        match why.is_data() {
            true => Error::invalid(format!("bad body: {why}")),
            false => Error::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {why}")),
        }
    })
}
