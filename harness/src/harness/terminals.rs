//! The terminals that people attach to.

use std::{os::fd::OwnedFd, sync::Arc};

use anyhow::{Context, ensure};
use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{self, LocalModes, OptionalActions, OutputModes, Winsize},
};
use sprag_protocol::sandbox::Access;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, unix::pipe},
};

use super::{
    Harness,
    process::{Output, Process},
    volume::Cell,
};
use crate::{
    loopback,
    terminal::{ADDRESS_FILE, Control, Frame, Size, framed},
};

pub(super) const SHELL: [&str; 3] =
    ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"];

/// A confined program on a terminal of its own.
pub(super) struct Terminal {
    pub process: Process,
    pub keys: pipe::Sender,
    pub screen: pipe::Receiver,
}

pub(super) fn resize(terminal: impl std::os::fd::AsFd, (ws_row, ws_col): Size) {
    let _ = termios::tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 });
}

impl Terminal {
    pub fn start(cell: &Cell, argv: &[String], size: Option<Size>) -> anyhow::Result<Self> {
        let outer = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&outer, rustix::io::FdFlags::CLOEXEC)?;
        pty::grantpt(&outer)?;
        pty::unlockpt(&outer)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let inner: OwnedFd =
            rustix::fs::open(pty::ptsname(&outer, Vec::new())?, flags, Mode::empty())?;
        resize(&inner, size.unwrap_or((24, 80)));
        if size.is_none() {
            let mut modes = termios::tcgetattr(&inner)?;
            modes.local_modes.remove(LocalModes::ECHO);
            modes.output_modes.remove(OutputModes::OPOST);
            termios::tcsetattr(&inner, OptionalActions::Now, &modes)?;
        }
        rustix::io::ioctl_fionbio(&outer, true)?;
        Ok(Self {
            process: Process::start(cell, argv, Output::Terminal(inner))?,
            keys: pipe::Sender::from_owned_fd_unchecked(outer.try_clone()?)?,
            screen: pipe::Receiver::from_owned_fd_unchecked(outer)?,
        })
    }
}

impl Harness {
    /// Serves whoever can read the harness's own folder, which no agent can.
    pub(super) async fn host_terminals(self: Arc<Self>) -> anyhow::Result<()> {
        let (listener, _) = loopback::listen().await?;
        let record =
            [listener.local_addr()?.to_string(), loopback::new_secret(), loopback::new_secret()];
        sprag_client::local::write_private(
            &self.volume.own(ADDRESS_FILE),
            &serde_json::to_vec(&record)?,
        )?;
        loop {
            let (mut line, _) = listener.accept().await?;
            let (harness, [_, secret, proof]) = (self.clone(), record.clone());
            tokio::spawn(async move {
                let mut given = vec![0; secret.len()];
                line.read_exact(&mut given).await?;
                ensure!(loopback::same(str::from_utf8(&given)?, &secret));
                line.set_nodelay(true)?;
                line.write_all(proof.as_bytes()).await?;
                harness.serve_terminal(line).await
            });
        }
    }

    async fn serve_terminal(&self, mut line: TcpStream) -> anyhow::Result<()> {
        let (reader, writer) = line.split();
        let (mut reader, mut writer) = framed(reader, writer);
        let (argv, size, kind) = match reader.next().await {
            Some(Frame::Control(Control::Open { argv, size, kind })) => (argv, size, kind),
            Some(Frame::Control(Control::Join { size })) => {
                return self.volume.terminals.join(reader, writer, size).await;
            }
            _ => return Ok(()),
        };
        let Terminal { mut process, mut keys, mut screen } = match self
            .open_shell(argv, size, kind)
            .await
        {
            Ok(terminal) => terminal,
            Err(error) => return Ok(writer.control(Control::Failed(format!("{error:#}"))).await?),
        };
        writer.control(Control::Opened).await?;
        let typing = async {
            loop {
                match reader.next().await.context("the person has left")? {
                    Frame::Data(bytes) => drop(keys.write_all(&bytes).await),
                    Frame::Control(Control::Resize(size)) => resize(&keys, size),
                    Frame::Control(_) => {}
                }
            }
        };
        let showing = async {
            let mut shown = vec![0; 16 << 10];
            while let Ok(length @ 1..) = screen.read(&mut shown).await {
                writer.data(&shown[..length]).await?;
            }
            Ok(writer.control(Control::Exited(process.child.wait().await?.code())).await?)
        };
        tokio::select! {
            result = typing => result,
            result = showing => result,
        }
    }

    async fn open_shell(
        &self,
        mut argv: Vec<String>,
        size: Option<Size>,
        kind: Option<String>,
    ) -> anyhow::Result<Terminal> {
        ensure!(self.set_up().await, "the workspace's `setup` failed");
        if argv.is_empty() {
            argv = SHELL.map(str::to_owned).to_vec();
        }
        let mut cell = self.volume.cell("commands", Access::Write, None, &argv[0])?;
        cell.policy.write.push(self.volume.repos());
        match size {
            Some(_) => cell.set(kind.map(|kind| ("TERM", kind))),
            None => cell.set([("PAGER", "cat"), ("GIT_PAGER", "cat")]),
        }
        Terminal::start(&cell, &argv, size)
    }
}
