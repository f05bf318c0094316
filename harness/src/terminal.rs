//! A person's line to a terminal in a sandbox.
//!
//! The program runs confined, on a terminal that the harness makes, so it never holds the person's
//! own. `sprag terminal` runs beside the harness and joins its standard streams to that.

use std::{io, path::Path};

use anyhow::{Context, ensure};
use futures::{SinkExt, StreamExt};
use rustix::termios::{self, OptionalActions, Termios};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    signal::unix::{SignalKind, signal},
};
use tokio_util::{
    bytes::Bytes,
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
};

use crate::loopback;

/// In the harness's folder: its address, the secret that opens it, and the one that it answers with.
pub(crate) const ADDRESS_FILE: &str = "terminal";
const END_OF_INPUT: u8 = 4;

/// Rows and columns.
pub(crate) type Size = (u16, u16);

#[derive(Serialize, Deserialize)]
pub(crate) enum Control {
    /// Without a size the person has no terminal, so nothing is echoed or translated.
    Open {
        argv: Vec<String>,
        size: Option<Size>,
        kind: Option<String>,
    },
    Opened,
    Resize(Size),
    Exited(Option<i32>),
    Failed(String),
}

pub(crate) enum Frame {
    Data(Bytes),
    Control(Control),
}

pub(crate) struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);
pub(crate) struct Writer<W>(FramedWrite<W, LengthDelimitedCodec>);

pub(crate) fn framed<R: AsyncRead, W: AsyncWrite>(reader: R, writer: W) -> (Reader<R>, Writer<W>) {
    (
        Reader(FramedRead::new(reader, LengthDelimitedCodec::new())),
        Writer(FramedWrite::new(writer, LengthDelimitedCodec::new())),
    )
}

impl<R: AsyncRead + Unpin> Reader<R> {
    /// None once the line is closed or garbled.
    pub async fn next(&mut self) -> Option<Frame> {
        let frame = self.0.next().await?.ok()?.freeze();
        Some(match frame.first()? {
            0 => Frame::Data(frame.slice(1..)),
            _ => Frame::Control(serde_json::from_slice(&frame).ok()?),
        })
    }
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub async fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.send(Bytes::from([&[0], bytes].concat())).await
    }

    pub async fn control(&mut self, control: Control) -> io::Result<()> {
        self.0.send(Bytes::from(serde_json::to_vec(&control)?)).await
    }
}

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

/// This process's terminal in raw mode, until dropped.
struct Raw(Termios);

impl Raw {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn size() -> Option<Size> {
    let size = termios::tcgetwinsize(io::stdin()).and(termios::tcgetwinsize(io::stdout())).ok()?;
    Some((size.ws_row, size.ws_col))
}

/// Runs `argv`, or a shell, over a line to a [`relay`], and returns its exit code. None means that
/// no harness answered and nothing was run.
pub async fn attach(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    argv: &[String],
) -> anyhow::Result<Option<i32>> {
    let (mut reader, mut writer) = framed(reader, writer);
    let _ = writer
        .control(Control::Open {
            argv: argv.to_vec(),
            size: size(),
            kind: std::env::var("TERM").ok(),
        })
        .await;
    match reader.next().await {
        Some(Frame::Control(Control::Opened)) => {}
        Some(Frame::Control(Control::Failed(why))) => anyhow::bail!(why),
        _ => return Ok(None),
    }
    let (_raw, mut resized) =
        (size().and_then(|_| Raw::enter()), signal(SignalKind::window_change())?);
    let send = async {
        let (mut input, mut typed) = (tokio::io::stdin(), [0; 4096]);
        loop {
            tokio::select! {
                length = input.read(&mut typed) => match length? {
                    // The first ends a line that has no newline.
                    0 => break writer.data(&[END_OF_INPUT; 2]).await,
                    length => writer.data(&typed[..length]).await?,
                },
                _ = resized.recv() => writer.control(Control::Resize(size().unwrap_or((24, 80)))).await?,
            }
        }
    };
    let receive = async {
        let mut output = tokio::io::stdout();
        loop {
            match reader.next().await.context("the sandbox has ended")? {
                Frame::Data(bytes) => {
                    output.write_all(&bytes).await?;
                    output.flush().await?;
                }
                Frame::Control(Control::Exited(code)) => return Ok(Some(code.unwrap_or(1))),
                Frame::Control(_) => {}
            }
        }
    };
    let send = async {
        let _: io::Result<()> = send.await;
        std::future::pending().await
    };
    tokio::select! {
        ended = receive => ended,
        never = send => never,
    }
}
