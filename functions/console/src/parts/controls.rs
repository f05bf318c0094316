//! Steering, pausing, cancelling and retrying.

use maud::{Markup, html};
use serde_json::json;
use sprag_protocol::{
    access::Scope,
    api::{self, Status},
};
use uuid::Uuid;

use super::form;
use crate::{links, session::Viewer};

const MOST_TURNS: usize = 50;

/// Names what a form will do, so that sending it twice does it once.
pub fn key() -> Markup {
    html! { input type="hidden" name="key" value=(Uuid::new_v4().simple()); }
}

/// What can be done to the whole run. `data-key` keeps the script from replacing a form in use.
pub fn buttons(viewer: &Viewer, run: &api::Run) -> Markup {
    let to = |action| links::under(run.id, action);
    let failure = if run.status == Status::Failed { run.seq } else { 0 };
    html! {
        .buttons #controls data-key={ (run.status) (failure) } {
            @if viewer.can(Scope::Steer) {
                @match run.status {
                    Status::Active => form method="post" action=(to("steer")) data-send {
                        (key()) button name="action" value="pause" { "Pause" }
                    },
                    Status::Paused => (resume(&to("resume"))),
                    Status::Failed => form method="post" action=(to("retry")) data-send {
                        input type="hidden" name="seq" value=(run.seq);
                        button.primary { "Retry" }
                    },
                    _ => {},
                }
                @if !run.status.is_over() {
                    button popovertarget="cancelling" { "Cancel…" }
                    form.panel #cancelling popover method="post" action=(to("cancel")) data-send {
                        h2 { "Cancel this run?" }
                        p { "Its agents stop and its gates close. A cancelled run cannot go on." }
                        .buttons {
                            button.danger { "Cancel the run" }
                            button type="button" popovertarget="cancelling" { "Keep it" }
                        }
                    }
                }
            }
        }
    }
}

fn resume(action: &str) -> Markup {
    let limit = |kind| json!({ "type": kind, "minimum": 0 });
    let limits = json!({ "properties": {
        "dollars": limit("number"), "tokens": limit("integer"), "turns": limit("integer"),
        "dollars_per_day": limit("number"),
    }});
    html! {
        form method="post" action=(action) data-send { button.primary { "Resume" } }
        button popovertarget="limits" { "Raise limits…" }
        form.panel #limits popover method="post" action=(action) data-send {
            h2 { "Raise this run's limits" }
            (form::fields("limit", &limits))
            .buttons { button.primary { "Raise and resume" } }
        }
    }
}

/// A message for an agent at work.
pub fn steer(viewer: &Viewer, run: &api::Run) -> Markup {
    let turns = &run.turns[..run.turns.len().min(MOST_TURNS)];
    let ids: Vec<_> = turns.iter().map(|turn| turn.id.to_string()).collect();
    html! {
        #steer data-key=(ids.join(" ")) {
            @if viewer.can(Scope::Steer) && !turns.is_empty() {
                form method="post" action=(links::under(run.id, "steer")) data-send {
                    (key())
                    .field {
                        label for="message" { "Message to the agent" }
                        textarea #message name="text" rows="2" required {}
                    }
                    .buttons {
                        @if let [turn] = turns { input type="hidden" name="turn" value=(turn.id); } @else {
                            select name="turn" aria-label="Which agent" {
                                @for turn in turns { option value=(turn.id) { (turn.agent) " in " (turn.state) } }
                            }
                        }
                        button name="action" value="message" title="It is read when the current tool call ends" { "Send" }
                        button name="action" value="interrupt" title="Cuts the current tool call short" { "Interrupt" }
                        button.quiet name="action" value="stop" formnovalidate { "Stop the turn" }
                    }
                }
            }
        }
    }
}
