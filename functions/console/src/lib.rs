//! The web console: `/`, and everything under `/console/`.
//!
//! `pages` are the handlers of GETs and `actions` those of POSTs. Each takes a `Viewer`, and
//! reaches a run or a workflow only through it. `parts` draw what the pages are made of.

mod actions;
mod assets;
mod frame;
mod guard;
mod invitation;
mod links;
mod pages;
mod parts;
mod session;
mod sign_in;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware::from_fn,
    response::Redirect,
    routing::{get, post},
};
use sprag_protocol::api::MAX_BODY;
use sprag_service::{Error, Routes, Service};

pub use self::invitation::invitation;

/// This function's routes.
pub fn routes() -> Routes {
    let nowhere = async |_: session::Viewer| {
        Error::new(StatusCode::NOT_FOUND, "there is no such page; check the address")
    };
    guarded(
        Router::new()
            .route("/", get(pages::inbox))
            .route("/console/", get(async || Redirect::to("/")))
            .route("/console/assets/{file}", get(assets::serve))
            .route(links::SIGN_IN, get(sign_in::ask).post(sign_in::sign_in))
            .route(links::SIGN_OUT, post(sign_in::sign_out))
            .route(links::WORKFLOWS, get(pages::workflows))
            .route("/console/workflows/{name}", get(pages::workflow).post(actions::start))
            .route(links::RUNS, get(pages::runs))
            .route("/console/runs/{run}", get(pages::run))
            .route("/console/runs/{run}/steps/{step}", get(pages::step))
            .route("/console/runs/{run}/diff", get(pages::diff))
            .route("/console/runs/{run}/raw", get(pages::raw))
            .route("/console/runs/{run}/changes", get(pages::changes))
            .route("/console/runs/{run}/ticket", get(pages::ticket))
            .route("/console/runs/{run}/answer", post(actions::answer))
            .route("/console/runs/{run}/steer", post(actions::steer))
            .route("/console/runs/{run}/resume", post(actions::resume))
            .route("/console/runs/{run}/cancel", post(actions::cancel))
            .route("/console/runs/{run}/retry", post(actions::retry))
            .route("/console/{*rest}", get(nowhere)),
    )
}

fn guarded(router: Router<Service>) -> Routes {
    let router = router.route_layer(DefaultBodyLimit::max(MAX_BODY));
    Routes::default().beside(router.route_layer(from_fn(guard::guard)))
}
