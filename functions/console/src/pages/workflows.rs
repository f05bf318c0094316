//! The pushed workflows, each with its chart and the form that starts it.

use axum::extract::Path;
use futures::future::try_join_all;
use maud::html;
use sprag_chart::{Definition, parse_value, shipped};
use sprag_protocol::access::Scope;

use super::Page;
use crate::{
    frame::{self, Tab},
    links,
    parts::{chart, controls, form, text::brief},
    session::Viewer,
};

/// Further workflows are listed by name alone, which takes no read.
const MOST_DESCRIBED: usize = 30;

fn description(definition: &Definition) -> Option<String> {
    let own = definition.bundle.files.get(&definition.bundle.main).map(String::as_str);
    let text = own.or_else(|| shipped::text(&definition.root().name))?;
    Some(brief(parse_value(text)?["description"].as_str()?, 400))
}

fn its_runs(name: &str) -> String {
    format!("{}?workflow={}", links::RUNS, links::encode(name))
}

pub async fn workflows(viewer: Viewer) -> Page {
    let names = viewer.workflow_names().await?;
    let describe = async |name: &String| match viewer.service.workflow(name, None).await {
        Err(error) if error.is_passing() => Err(error),
        found => Ok(found.map_or_else(|why| Some(why.to_string()), |one| description(&one))),
    };
    let described = try_join_all(names.iter().take(MOST_DESCRIBED).map(describe)).await?;
    let body = html! {
        header.title { h1 { "Workflows" } }
        @if names.is_empty() {
            .panel.empty {
                h2 { "No workflow has been pushed" }
                p { "Push your own with " code { "sprag push FILE" } ", or one that ships with sprag: " code { "sprag push task -p repos=URL -p runner=opencode -p model=PROVIDER/MODEL" } "." }
            }
        } @else {
            ul.panel.rows {
                @for (index, name) in names.iter().enumerate() {
                    li {
                        div {
                            a.lead href=(links::workflow(name)) { (name) }
                            @if let Some(Some(words)) = described.get(index) { p.hint { (words) } }
                        }
                        .aside { a href=(its_runs(name)) aria-label={ "Runs of " (name) } { "Runs" } }
                    }
                }
            }
        }
    };
    Ok(frame::page(&viewer, Tab::Workflows, "Workflows", body))
}

pub async fn workflow(viewer: Viewer, Path(name): Path<String>) -> Page {
    viewer.person.may(Scope::Read, Some(&name))?;
    let definition = viewer.service.workflow(&name, None).await?;
    let body = html! {
        header.title {
            div {
                h1 { (name) }
                p.hint {
                    @if let Some(words) = description(&definition) { (words) " " }
                    "Definition " code { (format!("{:.12}", definition.hash)) }
                }
            }
            a href=(its_runs(&name)) { "Its runs" }
        }
        .starting {
            div {
                section.panel aria-labelledby="start-name" {
                    h2 #start-name { "Start a run" }
                    @if viewer.can(Scope::Start) {
                        form method="post" action=(links::workflow(&name)) data-send {
                            (controls::key())
                            (form::fields("input", &definition.root().input.schema()))
                            .buttons { button.primary { "Start" } }
                        }
                    } @else {
                        p.hint { "To start it, sign in with a token that has the scope " code { "start" } "." }
                    }
                }
            }
            div { (chart::panel(&definition, &[])) }
        }
    };
    Ok(frame::page(&viewer, Tab::Workflows, &name, body))
}
