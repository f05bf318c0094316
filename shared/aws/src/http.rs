//! API Gateway's events as requests to a function's routes.

use std::time::Instant;

use axum::{
    Router,
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use lambda_http::{
    Adapter, Error, Request, RequestExt, Service, request::RequestContext, service_fn,
};
use lambda_runtime::LambdaEvent;
use serde_json::Value;
use sprag_service::{Access, Routes};

use crate::{Function, Holds};

/// Serves one function's routes until Lambda ends the process.
pub async fn serve(routes: Routes) -> Result<(), Error> {
    let function = Function::from_env()?;
    let holds = holds(&routes);
    let router = routes.serve(function.service.clone());
    lambda_http::run(service_fn(|request| function.respond(router.clone(), holds, request))).await
}

/// Serves routes, and gives the events of the WebSocket API to `socket`.
pub async fn serve_with_sockets(
    routes: Routes,
    socket: impl AsyncFn(&sprag_service::Service, &Value) -> Value,
) -> Result<(), Error> {
    let (function, holds) = (&Function::from_env()?, holds(&routes));
    let router = routes.serve(function.service.clone());
    let invoke = async |LambdaEvent::<Value> { payload, context }| -> Result<Value, Error> {
        if payload["requestContext"]["connectionId"].is_string() {
            let _invocation = function.log.begin(&context.request_id);
            function.keys.refresh(Holds::AdminTokenToo).await?;
            return Ok(socket(&function.service, &payload).await);
        }
        let respond = service_fn(|request| function.respond(router.clone(), holds, request));
        let request = LambdaEvent::new(serde_json::from_str(&payload.to_string())?, context);
        Ok(serde_json::to_value(Adapter::from(respond).call(request).await?)?)
    };
    lambda_runtime::run(service_fn(&invoke)).await
}

/// A function whose routes take no token reads no key.
fn holds(routes: &Routes) -> Option<Holds> {
    let mut access = routes.operations.iter().map(|operation| operation.access);
    match access.clone().any(|access| !matches!(access, Access::Anyone | Access::Sandbox)) {
        true => Some(Holds::AdminTokenToo),
        false if routes.operations.is_empty() => Some(Holds::ForPages),
        false => access.any(|access| access == Access::Sandbox).then_some(Holds::SigningKey),
    }
}

impl Function {
    async fn respond(
        &self,
        mut router: Router,
        holds: Option<Holds>,
        mut request: Request,
    ) -> Result<Response, Error> {
        let id = request.lambda_context_ref().map(|context| context.request_id.clone());
        let (id, began) = (id.unwrap_or_default(), Instant::now());
        let _invocation = self.log.begin(&id);
        leave_out_stage(&mut request)?;
        let (method, path) = (request.method().clone(), request.uri().path().to_owned());
        let header = request.headers().get(header::AUTHORIZATION);
        let token = header.and_then(|value| Some(value.to_str().ok()?.split_once(' ')?.1.trim()));
        let prepared = match (token, holds) {
            (_, Some(Holds::ForPages)) => self.keys.refresh(Holds::ForPages).await,
            (Some(token), Some(holds)) => self.keys.prepare_for(token, holds).await,
            _ => Ok(()),
        };
        let mut response = match prepared {
            Ok(()) => router.call(request).await?,
            Err(error) => {
                tracing::error!(error, "the keys cannot be read");
                let detail = "the deployment's keys cannot be read; send the same request again";
                sprag_service::Error::unavailable(detail).into_response()
            }
        };
        // The query and the body are the caller's words, and are never logged.
        tracing::info!(
            run = path.strip_prefix("/v1/runs/").and_then(|rest| rest.split('/').next()),
            %method,
            path,
            status = response.status().as_u16(),
            ms = began.elapsed().as_millis() as u64,
            "replied"
        );
        response.headers_mut().insert("x-request-id", HeaderValue::try_from(id)?);
        Ok(response)
    }
}

/// A named stage is at the front of the path, except behind a custom domain. `lambda_http` puts it
/// there in either case.
fn leave_out_stage(request: &mut Request) -> Result<(), Error> {
    let Some(RequestContext::ApiGatewayV2(context)) = request.request_context_ref() else {
        return Ok(());
    };
    let stage = format!("/{}", context.stage.as_deref().unwrap_or("$default"));
    let whole = request.uri().path_and_query().map_or("", |whole| whole.as_str());
    let rest = whole.strip_prefix(&stage).filter(|rest| rest.starts_with('/'));
    // A stage called `v1` looks like the first segment of the API's own paths.
    let is_api = |rest: &str| rest.starts_with("/v1/") || request.raw_http_path() == rest;
    if let Some(rest) = rest.filter(|rest| stage != "/v1" || is_api(rest)) {
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = Some(rest.parse()?);
        *request.uri_mut() = parts.try_into()?;
    }
    Ok(())
}
