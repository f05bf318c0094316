//! The small HTTP servers inside a sandbox. Anything on the machine can connect to them, so each
//! has a secret.

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use sprag_protocol::api::Problem;
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, task::JoinHandle};

/// 122 random bits.
pub(crate) fn new_secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub(crate) fn same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// A listener on a free port, and its URL.
pub(crate) async fn listen() -> std::io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

/// Serves until it is dropped.
pub(crate) struct Server(JoinHandle<()>);

impl Server {
    pub fn start(listener: TcpListener, router: Router) -> Self {
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Self(tokio::spawn(async move { drop(axum::serve(listener, router).await) }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Lets through only requests that bear `secret`.
pub(crate) fn guard(router: Router, secret: &str) -> Router {
    let check = async |State(secret): State<String>, request: Request, next: Next| {
        let given = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        match given.is_some_and(|given| same(given, &secret)) {
            true => next.run(request).await,
            false => {
                Failure::new(StatusCode::UNAUTHORIZED, "that is not the secret").into_response()
            }
        }
    };
    router.layer(middleware::from_fn_with_state(secret.to_owned(), check))
}

/// A problem document as a reply.
pub(crate) struct Failure(pub Box<Problem>);

impl Failure {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self(Box::new(Problem::new(status.as_u16(), "", detail.to_string())))
    }
}

impl From<sprag_client::Error> for Failure {
    fn from(error: sprag_client::Error) -> Self {
        match error {
            sprag_client::Error::Refused(problem) => Self(problem),
            sprag_client::Error::Unreachable(why) => Self::new(StatusCode::BAD_GATEWAY, why),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::BAD_GATEWAY), Json(self.0))
            .into_response()
    }
}
