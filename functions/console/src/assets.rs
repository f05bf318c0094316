//! The style sheet, scripts and icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{
    extract::{Path, RawQuery},
    http::{StatusCode, header},
    response::IntoResponse,
};
use sprag_service::Error;

const STYLE: &str = concat!(include_str!("../assets/base.css"), include_str!("../assets/run.css"));

/// Each one's name, media type and text.
const FILES: [(&str, &str, &str); 4] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../assets/page.js")),
    ("live.js", "text/javascript; charset=utf-8", include_str!("../assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    format!("{:.10}", sprag_chart::digest(FILES.map(|(.., text)| text).concat().as_bytes()))
});

/// An address that changes with the files, so a browser may keep them for good.
pub fn link(name: &str) -> String {
    format!("/console/assets/{name}?{}", *VERSION)
}

pub async fn serve(
    Path(name): Path<String>,
    RawQuery(version): RawQuery,
) -> Result<impl IntoResponse, Error> {
    let found = FILES.into_iter().find(|(own, ..)| *own == name);
    let (_, kind, text) =
        found.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "there is no such file"))?;
    let current = version.as_ref() == Some(&*VERSION);
    let keep = if current { "max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, keep)], text))
}
