//! Git's smart HTTP, for fetching only. A checkout's `origin` is the custodian's own copy, brought
//! up to date when asked, so no credential for the real host is ever lent.

use std::{process::Stdio, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, RawQuery, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::any,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_util::io::ReaderStream;

use super::{Custodian, git};
use crate::loopback;

/// Sent by the harness for a first checkout, which follows the custodian's own clone at once.
pub(crate) const FRESH_HEADER: &str = "sprag-fresh";

/// Request headers, and their names under CGI.
const PASSED_ON: [(&str, &str); 3] = [
    ("content-type", "CONTENT_TYPE"),
    ("content-encoding", "HTTP_CONTENT_ENCODING"),
    ("git-protocol", "GIT_PROTOCOL"),
];

pub(super) fn routes() -> Router<Arc<Custodian>> {
    Router::new().route("/git/{key}/{name}/{*service}", any(fetch))
}

/// Git shows a refusal's body to its user if that is plain text.
async fn fetch(
    State(custodian): State<Arc<Custodian>>,
    Path((key, name, service)): Path<(String, String, String)>,
    RawQuery(query): RawQuery,
    method: Method,
    headers: HeaderMap,
    request: Bytes,
) -> Result<Response, (StatusCode, String)> {
    let failed = |error: anyhow::Error| (StatusCode::BAD_GATEWAY, format!("{error:#}\n"));
    let repositories =
        custodian.repositories.get().filter(|_| loopback::same(&key, &custodian.fetch_key));
    let found = repositories.and_then(|all| Some((&all.logins, all.named(&name)?)));
    let (logins, (path, repo)) = found.ok_or((StatusCode::NOT_FOUND, String::new()))?;
    match (service.as_str(), query.as_deref()) {
        ("info/refs", Some("service=git-upload-pack")) if !headers.contains_key(FRESH_HEADER) => {
            let update =
                ["fetch", "--quiet", "--prune", "--", &repo.url, "+refs/heads/*:refs/heads/*"];
            let update = logins.lend(git::outward(Some(&path), update), &repo.url, false).await;
            git::run(update.map_err(failed)?).await.map_err(failed)?;
        }
        ("info/refs", Some("service=git-upload-pack")) | ("git-upload-pack", None) => {}
        _ => {
            return Err((
                StatusCode::FORBIDDEN,
                "an agent cannot push; the workflow does, once the work is approved\n".into(),
            ));
        }
    }
    let mut backend =
        git::inward(&path, ["-c", "uploadpack.hideRefs=refs/sprag/seen", "http-backend"]);
    backend
        .env_remove("GIT_DIR")
        .env("GIT_PROJECT_ROOT", path)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", &format!("/{service}")),
        ])
        .env("QUERY_STRING", query.unwrap_or_default())
        .envs(PASSED_ON.iter().filter_map(|(header, variable)| {
            Some((variable, headers.get(*header)?.to_str().ok()?))
        }));
    run_cgi(backend, request).await.map_err(failed)
}

async fn run_cgi(mut program: tokio::process::Command, request: Bytes) -> anyhow::Result<Response> {
    let mut child = program.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn()?;
    let mut input = child.stdin.take().expect("it is piped");
    let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    tokio::spawn(async move {
        let _ = input.write_all(&request).await;
        drop(input);
        child.wait().await
    });
    let mut media_type = String::new();
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        anyhow::ensure!(!line.starts_with("Status:"), "git http-backend said {line}");
        media_type.extend(line.strip_prefix("Content-Type: "));
    }
    let body = Body::from_stream(ReaderStream::with_capacity(lines.into_inner(), 1 << 16));
    Ok(([(header::CONTENT_TYPE, media_type)], body).into_response())
}
