//! Routes, each written once with who may call it. The router, the one point of authorisation and
//! the OpenAPI document all come from that.

use std::collections::HashMap;

use axum::{
    RequestPartsExt, Router,
    extract::{Path, Request},
    handler::Handler,
    http::{Method, StatusCode, Uri, header, request::Parts},
    middleware::{Next, from_fn},
    routing::{MethodFilter, MethodRouter, on},
};
use sprag_protocol::{RunId, access::Scope};

use crate::{
    Caller, Error, Service,
    openapi::{Described, Draft},
};

/// Who may call a route. A token's limits apply to the `{run}`, `{name}` or `{queue}` in its path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Anyone. The handler does what checking there is.
    Anyone,
    /// A person with this scope.
    Person(Scope),
    /// An admin with no limit.
    Owner,
    /// One of that run's sandboxes.
    Sandbox,
    /// One of that run's sandboxes, or a person with this scope.
    SandboxOr(Scope),
}

/// One method on one path.
pub struct Operation {
    /// The method.
    pub method: Method,
    /// The path, with its parameters in braces.
    pub path: &'static str,
    /// Who may call it.
    pub access: Access,
    pub(crate) summary: &'static str,
    pub(crate) describe: fn(&mut Draft),
    handler: MethodRouter<Service>,
}

/// A function's routes.
#[derive(Default)]
pub struct Routes {
    /// Those of the API.
    pub operations: Vec<Operation>,
    others: Router<Service>,
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Adds a ", stringify!($method), ".")]
        pub fn $name<H, T: 'static, A>(self, path: &'static str, access: Access, summary: &'static str, handler: H) -> Self
        where
            H: Handler<T, Service> + Described<A>,
        {
            let handler = on(MethodFilter::$method, handler);
            self.add(Operation { method: Method::$method, path, access, summary, describe: H::describe, handler })
        }
    )*};
}

impl Routes {
    methods!(get GET, post POST, put PUT, delete DELETE);

    fn add(mut self, operation: Operation) -> Self {
        self.operations.push(operation);
        self
    }

    /// Adds routes that are no part of the JSON API, and do their own authentication.
    pub fn beside(self, router: Router<Service>) -> Self {
        Self { others: self.others.merge(router), ..self }
    }

    /// Adds another function's routes.
    pub fn merge(mut self, other: Self) -> Self {
        self.operations.extend(other.operations);
        self.beside(other.others)
    }

    /// Gives the routes their service, their guard, and errors for requests that match none.
    pub fn serve(self, service: Service) -> Router {
        let mut router = self.others;
        for Operation { path, access, handler, .. } in self.operations {
            let service = service.clone();
            let guard = move |request: Request, next: Next| {
                let service = service.clone();
                async move {
                    let (mut parts, body) = request.into_parts();
                    service.authorise(access, &mut parts).await?;
                    Ok::<_, Error>(next.run(Request::from_parts(parts, body)).await)
                }
            };
            router = router.route(path, handler.route_layer(from_fn(guard)));
        }
        let no_route =
            async |uri: Uri| Error::not_found(format!("there is no route {}", uri.path()));
        let no_method = async |method: Method, uri: Uri| {
            Error::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("{} does not take {method}", uri.path()),
            )
        };
        router.fallback(no_route).method_not_allowed_fallback(no_method).with_state(service)
    }
}

impl Service {
    /// Leaves the [`Caller`], and the [`RunId`] that the path names, for the handler's extractors.
    async fn authorise(&self, access: Access, parts: &mut Parts) -> Result<(), Error> {
        if access == Access::Anyone {
            return Ok(());
        }
        let caller = self.bearer(parts).await?;
        let path = parts.extract::<Path<HashMap<String, String>>>().await;
        let Path(path) =
            path.map_err(|why| Error::new(StatusCode::BAD_REQUEST, why.body_text()))?;
        let run = match (&caller, access) {
            (Caller::Sandbox(own, _), Access::Sandbox | Access::SandboxOr(_)) => {
                match path.get("run") {
                    Some(run) if run.parse() != Ok(*own) => {
                        return Err(Error::forbidden("this token is for another run"));
                    }
                    _ => Some(*own),
                }
            }
            (Caller::Sandbox(..), _) => {
                return Err(Error::forbidden(
                    "a sandbox's token opens only its own orders, picks and reports",
                ));
            }
            (Caller::Person(person), Access::Person(scope) | Access::SandboxOr(scope)) => {
                person.may(scope, path.get("name").map(String::as_str))?;
                if path.get("queue").is_some_and(|queue| {
                    !person.grant.is_unlimited() && !person.grant.queues.contains(queue)
                }) {
                    return Err(Error::forbidden(format!(
                        "the token `{}` is not for this queue",
                        person.name
                    )));
                }
                match path.get("run") {
                    Some(run) => Some(self.run_for(person, scope, run).await?),
                    None => None,
                }
            }
            (Caller::Person(person), Access::Owner) if person.grant.is_owner() => None,
            (Caller::Person(_), Access::Owner) => {
                return Err(Error::forbidden("this takes an admin's token with no limit"));
            }
            (Caller::Person(_), _) => {
                return Err(Error::forbidden("only a sandbox's own token opens this route"));
            }
        };
        run.map(|run| parts.extensions.insert(run));
        parts.extensions.insert(caller);
        Ok(())
    }

    async fn bearer(&self, parts: &Parts) -> Result<Caller, Error> {
        let unauthorized = |detail| Error::new(StatusCode::UNAUTHORIZED, detail);
        let header = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| unauthorized("there is no token; send `Authorization: Bearer TOKEN`"))?;
        self.identify(token.trim())
            .await?
            .ok_or_else(|| unauthorized("the token is not one of this deployment's"))
    }

    /// The run that an id or a unique prefix names, if `person` has `scope` on its workflow.
    pub async fn run_for(
        &self,
        person: &crate::Person,
        scope: Scope,
        run: &str,
    ) -> Result<RunId, Error> {
        person.may(scope, None)?;
        let id = self.resolve(run).await?;
        if !person.grant.is_unlimited() {
            person.may(scope, Some(&self.look(id).await?.loaded.definition.root().name))?;
        }
        Ok(id)
    }
}
