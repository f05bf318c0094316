//! What surrounds every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use crate::{assets, links, parts::text::sentence, session::Viewer};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Inbox,
    Runs,
    Workflows,
}

pub fn page(viewer: &Viewer, tab: Tab, title: &str, body: Markup) -> Response {
    let tabs = [
        (Tab::Inbox, "/", "Inbox"),
        (Tab::Runs, links::RUNS, "Runs"),
        (Tab::Workflows, links::WORKFLOWS, "Workflows"),
    ];
    let bar = html! {
        nav aria-label="Console" {
            @for (own, link, name) in tabs {
                a href=(link) aria-current=[(own == tab).then_some("true")] { (name) }
            }
        }
        form.who method="post" action=(links::SIGN_OUT) {
            span { (viewer.person.name) }
            button.quiet { "Sign out" }
        }
    };
    document(title, bar, body)
}

/// A page that tells nothing of the deployment.
pub fn bare(title: &str, body: Markup) -> Response {
    document(title, html! {}, body)
}

/// The script shows `#problem` in the form that was sent, so that what was typed is not lost.
pub fn failure(status: StatusCode, detail: &str) -> Response {
    let title = match status {
        StatusCode::UNAUTHORIZED => "Signed out",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::CONFLICT => "Out of date",
        _ if status.is_server_error() => "Something went wrong",
        _ => "That cannot be done",
    };
    let body = html! {
        .panel.narrow {
            h1 { (title) }
            p #problem { (sentence(detail)) }
            p { a href="/" { "Go to the inbox" } }
        }
    };
    (status, bare(title, body)).into_response()
}

fn document(title: &str, bar: Markup, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · sprag" }
                link rel="icon" href=(assets::link("icon.svg"));
                link rel="stylesheet" href=(assets::link("console.css"));
                script type="module" src=(assets::link("page.js")) {}
            }
            body {
                header.bar {
                    a.skip href="#main" { "Skip to the content" }
                    a.brand href="/" { img src=(assets::link("icon.svg")) alt="" width="20" height="20"; span { "sprag" } }
                    (bar)
                }
                main #main { (body) }
            }
        }
    };
    Html(document.into_string()).into_response()
}
