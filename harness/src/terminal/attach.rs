//! The person's end of the line.

use std::io;

use anyhow::Context;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    signal::unix::{SignalKind, signal},
};

use super::frames::{Control, Frame, Size, framed};

const END_OF_INPUT: u8 = 4;
/// Ctrl-], as a terminal sends it plainly, by kitty's keyboard protocol and by xterm's.
const DETACH: [&[u8]; 3] = [b"\x1d", b"\x1b[93;5u", b"\x1b[27;5;93~"];
/// Undoes what a program that is still running may have asked of the person's terminal: the other
/// screen, mouse, focus and paste reports, keyboard protocols, margins, a hidden cursor, colours.
const RESET: &str = "\x1b7\x1b[?1049l\x1b[?1000;1002;1003;1004;1006;2004;2031l\x1b[<99u\x1b[>4m\
                     \x1b7\x1b[r\x1b8\x1b[?1l\x1b[?25h\x1b[m\r\n";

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
