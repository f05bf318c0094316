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
/// Ctrl-], as a terminal sends it plainly, by kitty's keyboard protocol and by xterm's.
const DETACH: [&[u8]; 3] = [b"\x1d", b"\x1b[93;5u", b"\x1b[27;5;93~"];
/// Undoes what a program that is still running may have asked of the person's terminal: the other
/// screen, mouse, focus and paste reports, keyboard protocols, margins, a hidden cursor, colours.
const RESET: &str = "\x1b7\x1b[?1049l\x1b[?1000;1002;1003;1004;1006;2004;2031l\x1b[<99u\x1b[>4m\
                     \x1b7\x1b[r\x1b8\x1b[?1l\x1b[?25h\x1b[m\r\n";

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
    /// Asks for the terminal of an `interactive` invocation.
    Join {
        size: Option<Size>,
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

/// What a person attaches to.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// A program of their own, or with no arguments a shell. It ends when they leave.
    Program(&'a [String]),
    /// The terminal of an `interactive` invocation, which goes on without them.
    Interactive,
}

/// How an attachment ended.
pub enum Parting {
    /// The program ended, with this code.
    Exited(i32),
    /// The person left it running.
    Detached,
}

/// Attaches this process's terminal over a line to a [`relay`]. None means that nothing answered,
/// and nothing was run.
pub async fn attach(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    target: Target<'_>,
) -> anyhow::Result<Option<Parting>> {
    let (mut reader, mut writer) = framed(reader, writer);
    let joins = matches!(target, Target::Interactive);
    let request = match target {
        Target::Interactive => Control::Join { size: size() },
        Target::Program(argv) => {
            Control::Open { argv: argv.to_vec(), size: size(), kind: std::env::var("TERM").ok() }
        }
    };
    let _ = writer.control(request).await;
    match reader.next().await {
        Some(Frame::Control(Control::Opened)) => {}
        Some(Frame::Control(Control::Failed(why))) => anyhow::bail!(why),
        _ => return Ok(None),
    }
    let (raw, mut resized) =
        (size().and_then(|_| Raw::enter()), signal(SignalKind::window_change())?);
    let send = async {
        let (mut input, mut typed) = (tokio::io::stdin(), [0; 4096]);
        loop {
            tokio::select! {
                length = input.read(&mut typed) => match length? {
                    // Running out of input is no decision to end a step.
                    0 if joins => break Ok(false),
                    // The first ends a line that has no newline.
                    0 => break writer.data(&[END_OF_INPUT; 2]).await.map(|()| false),
                    length => {
                        let typed = &typed[..length];
                        let is_detach = |at: &usize| DETACH.iter().any(|key| typed[*at..].starts_with(key));
                        let detach = (0..length).find(is_detach).filter(|_| joins);
                        writer.data(&typed[..detach.unwrap_or(length)]).await?;
                        if detach.is_some() {
                            break Ok(true);
                        }
                    }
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
                Frame::Control(Control::Exited(code)) => {
                    return Ok(Parting::Exited(code.unwrap_or(1)));
                }
                Frame::Control(_) => {}
            }
        }
    };
    let ended = tokio::select! {
        ended = receive => ended,
        io::Result::Ok(true) = send => Ok(Parting::Detached),
    };
    if raw.is_some() && joins && !matches!(ended, Ok(Parting::Exited(_))) {
        let mut output = tokio::io::stdout();
        output.write_all(RESET.as_bytes()).await?;
        output.flush().await?;
    }
    ended.map(Some)
}
