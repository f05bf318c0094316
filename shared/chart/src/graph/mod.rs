//! Drawing a definition. [`figure`] says what is drawn, [`layout`] where, and the rest how.

mod figure;
mod layout;
mod mermaid;
mod svg;

use self::figure::Figure;
use crate::Definition;

impl Definition {
    /// The chart as an `<svg class="chart">` element to put in a page. It has no style, script or
    /// id, is drawn in `currentColor`, and all its text is escaped.
    ///
    /// Each state is a `<g class="state" data-state="PATH">`, with `*` for an item's index. Those
    /// at or above one of `active`, which is a run's `states`, also have the class `active` and
    /// are drawn heavier.
    pub fn svg(&self, active: &[String]) -> String {
        svg::draw(&Figure::of(self), active, false)
    }

    /// Like [`svg`](Self::svg), with colours of its own, to be saved as a file.
    pub fn svg_file(&self, active: &[String]) -> String {
        svg::draw(&Figure::of(self), active, true)
    }

    /// The chart as a Mermaid state diagram.
    pub fn mermaid(&self) -> String {
        mermaid::draw(&Figure::of(self))
    }
}
