//! The custodian's life as a container beside the harness's.

use std::{fs, path::Path, sync::Arc};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use parking_lot::Mutex;
use sprag_protocol::sandbox::layout::{CUSTODY, HANDOVER};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use crate::{
    confine,
    link::Setup,
    loopback::{self, Server},
};

/// The key to the custodian goes to whoever asks first, which is the harness: nothing else runs in
/// the pod yet. So it is never in a file or an environment.
pub(super) async fn serve(
    listener: TcpListener,
    routes: Router,
    setup: Setup,
) -> anyhow::Result<()> {
    let mut told_to_end = signal(SignalKind::terminate())?;
    let _lock = tokio::select! {
        lock = crate::lock_volume(Path::new(CUSTODY)) => lock?,
        _ = told_to_end.recv() => return Ok(()),
    };
    let (url, ended, lines) = (setup.url.clone(), CancellationToken::new(), watch::Sender::new(()));
    let (hung_up, held) = (ended.clone(), lines.clone());
    let lifeline = async move || {
        let _held = (held.subscribe(), hung_up.drop_guard());
        std::future::pending::<()>().await
    };
    let routes =
        routes.merge(loopback::guard(Router::new().route("/lifeline", get(lifeline)), &setup.key));
    let setup = Arc::new(Mutex::new(Some(setup)));
    let hello = async move || setup.lock().take().map(Json).ok_or(StatusCode::GONE);
    let _server = Server::start(listener, routes.route("/hello", post(hello)));

    let handover = Path::new(HANDOVER);
    fs::copy(confine::own_program()?, handover.join("sprag"))?;
    fs::write(handover.join("custodian"), url + "\n")?;
    // Told to end, it stays for as long as the harness has last things to say.
    ended
        .run_until_cancelled(async {
            told_to_end.recv().await;
            lines.closed().await;
        })
        .await;
    Ok(())
}
