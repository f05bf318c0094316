//! What pages are made of. Each part that shows a run's data has a budget in bytes of HTML, and
//! links to the rest, so that no page grows with its run.

pub mod chart;
pub mod controls;
pub mod diff;
pub mod form;
pub mod gate;
pub mod history;
pub mod markdown;
pub mod summary;
pub mod text;
pub mod transcript;
pub mod values;
pub mod work;
