//! A run, and the pure function that moves it. Nothing here does I/O or reads a clock.
//!
//! Start at [`step`]. It takes a [`Run`] and an [`Input`] and gives the next run, its history
//! [`Entry`] and the [`Task`]s to perform. Where it needs something kept outside the run it says
//! so with [`Refusal::Needs`]; the caller adds that to [`Known`] and steps again.

mod attach;
mod call;
mod conversation;
mod gate;
mod github;
mod health;
mod history;
mod hold;
mod input;
mod job;
mod limits;
mod mend;
mod orders;
mod outbox;
mod pick;
mod refusal;
mod report;
mod run;
mod sandbox;
mod slot;
mod steer;
mod step;
mod turn;
mod view;
mod worker;

pub use call::{Call, child_id};
pub use github::{Announced, Heard};
pub use history::{Entry, Known, Name, Settled};
pub use input::{Input, Parent, Seen, Terms};
pub use outbox::{Effect, Performed, Task};
pub use refusal::{Need, Refusal};
pub use run::Run;
pub use step::{Moved, step};
pub use worker::{Ticket, WorkerInput};
