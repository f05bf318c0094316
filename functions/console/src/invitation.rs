//! The link that `sprag dev` prints. It holds a code that works once, so whatever a browser's
//! history or a terminal's log keeps of it is worth nothing.

use std::sync::Arc;

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use parking_lot::Mutex;
use sprag_service::{Error, Routes};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{guarded, session, session::Viewer};

/// A link to this process's `port` that signs in with `token`, and the route that it needs.
pub fn invitation(token: &str, port: u16) -> (String, Routes) {
    let code = Uuid::new_v4().simple().to_string();
    let link = format!("http://{}:{port}/console/enter/{code}", host(token));
    let (unused, token) = (Arc::new(Mutex::new(Some(code))), token.to_owned());
    let enter = move |viewer: Result<Viewer, Response>,
                      headers: HeaderMap,
                      Path(shown): Path<String>| async move {
        let used = unused.lock().take_if(|code| code.as_bytes().ct_eq(shown.as_bytes()).into());
        match (used, viewer) {
            (Some(_), _) => session::remember(&headers, Some(&token), "/"),
            (None, Ok(_)) => Redirect::to("/").into_response(),
            (None, Err(_)) => {
                let why = "that link works only once; paste your token, or start `sprag dev` again";
                crate::sign_in::form("/", Some(Error::new(StatusCode::UNAUTHORIZED, why)))
            }
        }
    };
    (link, guarded(Router::new().route("/console/enter/{code}", get(enter))))
}

/// A browser sends a host's cookies to all of its ports, and a local agent can listen on one. So
/// the cookie goes under a name that no agent knows. Not every browser on macOS resolves such
/// names, and agents are not confined there anyway.
fn host(token: &str) -> String {
    match cfg!(target_os = "linux") {
        true => {
            let name = sprag_chart::digest(format!("console host\n{token}").as_bytes());
            format!("sprag-{name:.12}.localhost")
        }
        false => "127.0.0.1".to_owned(),
    }
}
