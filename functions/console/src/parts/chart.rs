//! A definition's chart.

use std::{num::NonZeroUsize, sync::LazyLock};

use lru::LruCache;
use maud::{Markup, PreEscaped, html};
use parking_lot::Mutex;
use sprag_chart::Definition;

const KEPT: NonZeroUsize = NonZeroUsize::new(128).expect("it is not zero");

/// A definition's hash, and the states that are lit.
type Picture = (String, Vec<String>);

/// Laying a chart out is the slowest part of a page, and its result never changes.
static DRAWN: LazyLock<Mutex<LruCache<Picture, String>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(KEPT)));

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
    let picture = (definition.hash.clone(), active.to_vec());
    let kept = DRAWN.lock().get(&picture).cloned();
    let svg = kept.unwrap_or_else(|| {
        let svg = definition.svg(active);
        DRAWN.lock().put(picture, svg.clone());
        svg
    });
    html! { #drawing { (PreEscaped(svg)) } }
}
