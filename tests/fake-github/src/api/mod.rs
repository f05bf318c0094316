//! The routes, each named as GitHub's description names it. A handler's `None` is a 404.

mod app;
mod call;
mod checks;
mod issues;
mod pulls;

use Handler::{Jwt, Open, Token};
pub use call::{Call, Reply};

use crate::world::{Site, World};

/// What serves a route, by what its caller must show.
pub enum Handler {
    Open(fn(&mut World, &Call) -> Option<Reply>),
    Jwt(fn(&mut World, &Call) -> Option<Reply>),
    /// An installation token with all of these permissions.
    Token(&'static str, fn(&mut Site, &Call) -> Option<Reply>),
}

#[rustfmt::skip]
pub const ROUTES: &[(&str, Handler)] = &[
    ("POST /app-manifests/{code}/conversions", Open(app::convert)),
    ("GET /app", Jwt(app::app)),
    ("GET /app/hook/deliveries", Jwt(app::deliveries)),
    ("POST /app/hook/deliveries/{delivery_id}/attempts", Jwt(app::redeliver)),
    ("POST /app/installations/{installation_id}/access_tokens", Jwt(app::mint)),
    ("GET /repos/{owner}/{repo}/installation", Jwt(app::installation)),
    ("GET /repos/{owner}/{repo}", Token("metadata", app::repository)),
    ("GET /repos/{owner}/{repo}/collaborators/{username}/permission", Token("metadata", app::permission)),
    ("GET /repos/{owner}/{repo}/issues/{issue_number}/comments", Token("issues", issues::comments)),
    ("POST /repos/{owner}/{repo}/issues/{issue_number}/comments", Token("issues:write", issues::comment)),
    ("PATCH /repos/{owner}/{repo}/issues/comments/{comment_id}", Token("issues:write", issues::edit)),
    ("POST /repos/{owner}/{repo}/issues/comments/{comment_id}/reactions", Token("issues:write", issues::react)),
    ("POST /repos/{owner}/{repo}/issues/{issue_number}/labels", Token("issues:write", issues::label)),
    ("DELETE /repos/{owner}/{repo}/issues/{issue_number}/labels/{name}", Token("issues:write", issues::unlabel)),
    ("GET /search/issues", Token("issues pull_requests", issues::search)),
    ("GET /repos/{owner}/{repo}/pulls", Token("pull_requests", pulls::list)),
    ("POST /repos/{owner}/{repo}/pulls", Token("contents pull_requests:write", pulls::open)),
    ("GET /repos/{owner}/{repo}/pulls/{pull_number}", Token("pull_requests", pulls::get)),
    ("PATCH /repos/{owner}/{repo}/pulls/{pull_number}", Token("pull_requests:write", pulls::update)),
    ("PUT /repos/{owner}/{repo}/pulls/{pull_number}/merge", Token("contents:write", pulls::merge)),
    ("GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews/{review_id}", Token("pull_requests", pulls::review)),
    ("GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews/{review_id}/comments", Token("pull_requests", pulls::inline)),
    ("GET /repos/{owner}/{repo}/commits/{commit_sha}/pulls", Token("pull_requests", pulls::with_commit)),
    ("GET /repos/{owner}/{repo}/commits/{ref}/check-runs", Token("checks", checks::runs)),
    ("GET /repos/{owner}/{repo}/commits/{ref}/check-suites", Token("checks", checks::suites)),
    ("GET /repos/{owner}/{repo}/check-runs/{check_run_id}/annotations", Token("checks", checks::annotations)),
    ("GET /repos/{owner}/{repo}/commits/{ref}/status", Token("statuses", checks::status)),
];
