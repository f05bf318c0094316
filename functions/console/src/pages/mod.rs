//! The handlers of GETs.

mod detail;
mod lists;
mod run;
mod step;
mod workflows;

pub use self::{
    detail::{diff, raw},
    lists::{inbox, runs},
    run::{changes, run, ticket},
    step::step,
    workflows::{workflow, workflows},
};

type Page = Result<axum::response::Response, sprag_service::Error>;
