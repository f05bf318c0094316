//! A definition's chart.

use maud::{Markup, PreEscaped, html};
use sprag_chart::Definition;

/// The chart, with `active` lit.
pub fn panel(definition: &Definition, active: &[String]) -> Markup {
    html! {
        section.panel.figure aria-labelledby="chart-name" {
            header {
                h2 #chart-name { "Chart" }
                label.hint { input #actual type="checkbox"; " Actual size" }
            }
            .scroll tabindex="0" role="group" aria-label="The chart" { (drawing(definition, active)) }
        }
    }
}

/// The part of the panel that changes with a step. The SVG's text is escaped where it is drawn.
pub fn drawing(definition: &Definition, active: &[String]) -> Markup {
    html! { #drawing { (PreEscaped(definition.svg(active))) } }
}
