//! A person's line to a terminal in a sandbox.
//!
//! The program runs confined, on a terminal that the harness makes, so it never holds the person's
//! own. `sprag terminal` runs beside the harness and joins its standard streams to that.

mod attach;
mod frames;

use std::path::Path;

use anyhow::ensure;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub use self::attach::{Parting, Target, attach};
pub(crate) use self::frames::{Control, Frame, Reader, Size, Writer, framed};
use crate::loopback;

/// In the harness's folder: its address, the secret that opens it, and the one that it answers with.
pub(crate) const ADDRESS_FILE: &str = "terminal";

/// Joins the standard streams to the harness of the workspace whose checkouts are in `repos`.
pub async fn relay(repos: &Path) -> anyhow::Result<()> {
    let record = std::fs::read_to_string(repos.with_file_name("harness").join(ADDRESS_FILE))?;
    let [address, secret, proof]: [String; 3] = serde_json::from_str(&record)?;
    let mut line = TcpStream::connect(address).await?;
    line.set_nodelay(true)?;
    line.write_all(secret.as_bytes()).await?;
    let mut answer = vec![0; proof.len()];
    line.read_exact(&mut answer).await?;
    ensure!(
        loopback::same(str::from_utf8(&answer)?, &proof),
        "something else has the harness's port"
    );
    let ((mut from, mut to), mut input, mut output) =
        (line.split(), tokio::io::stdin(), tokio::io::stdout());
    tokio::select! {
        sent = tokio::io::copy(&mut input, &mut to) => sent?,
        received = tokio::io::copy(&mut from, &mut output) => received?,
    };
    Ok(())
}
