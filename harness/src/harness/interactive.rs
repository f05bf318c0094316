//! The `interactive` invocation.

use sprag_protocol::{
    InvocationId,
    invocation::Interactive,
    sandbox::{News, StandIn},
};
use tokio_util::sync::CancellationToken;

use super::Harness;

impl Harness {
    pub(super) async fn run_interactive(
        &self,
        order: InvocationId,
        _program: Interactive,
        _stand_in: Option<StandIn>,
        _stop: &CancellationToken,
    ) -> Option<News> {
        Some(News::Error { order, reason: "this sandbox cannot run a terminal".into() })
    }
}
