//! Signing in and out.

use axum::{
    Form,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use maud::html;
use serde::Deserialize;
use sprag_service::{Error, Service};

use crate::session::{admit, remember};
use crate::{frame, links, parts::text::sentence};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    next: String,
}

pub async fn ask(Query(SignIn { next, .. }): Query<SignIn>) -> Response {
    form(&next, None)
}

pub async fn sign_in(
    State(service): State<Service>,
    headers: HeaderMap,
    Form(SignIn { token, next }): Form<SignIn>,
) -> Response {
    match admit(&service, token.trim()).await {
        Ok(_) => remember(&headers, Some(token.trim()), &next),
        Err(error) => form(&next, Some(error)),
    }
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    remember(&headers, None, links::SIGN_IN)
}

pub fn form(next: &str, error: Option<Error>) -> Response {
    let body = html! {
        form.panel.narrow method="post" action=(links::SIGN_IN) {
            h1 { "Sign in" }
            @if let Some(error) = &error { p.notice.bad role="alert" { (sentence(&error.to_string())) } }
            input type="hidden" name="next" value=(next);
            .field {
                label for="token" { "Token" }
                input #token type="password" name="token" required autofocus
                    autocomplete="current-password" aria-describedby="hint";
                p.hint #hint {
                    "An admin makes one with " code { "sprag token create" } ". On your own machine, "
                    code { "sprag dev" } " prints a link that signs you in."
                }
            }
            button.primary { "Sign in" }
        }
    };
    (error.map_or(StatusCode::OK, |error| error.status()), frame::bare("Sign in", body))
        .into_response()
}
