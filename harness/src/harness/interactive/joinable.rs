//! Terminals that any number of people join and leave while their programs run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use sprag_protocol::InvocationId;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::unix::pipe,
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::replay::Replay;
use crate::{
    harness::terminals::{Terminal, resize},
    terminal::{Control, Frame, Reader, Size, Writer},
};

/// How long output is still read after the program has ended.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Long enough for a program to notice a size before the next.
const REDRAW: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(in crate::harness) struct Joinable(Mutex<BTreeMap<InvocationId, Arc<Shared>>>);

struct Shared {
    keys: pipe::Sender,
    /// Has a receiver for each person. A slow one misses output, and never holds the program up.
    shown: watch::Sender<Shown>,
}

#[derive(Default)]
struct Shown {
    replay: Replay,
    exited: Option<Option<i32>>,
}

impl Joinable {
    /// Lets people join until the program ends or is stopped. Returns its exit code, if it has one.
    pub async fn host(
        &self,
        order: InvocationId,
        Terminal { mut process, keys, mut screen }: Terminal,
        stop: &CancellationToken,
    ) -> Option<i32> {
        let shared = Arc::new(Shared { keys, shown: watch::Sender::default() });
        self.0.lock().insert(order, shared.clone());
        let showing = shared.clone();
        let mut showing = tokio::spawn(async move {
            let mut bytes = vec![0; 16 << 10];
            while let Ok(length @ 1..) = screen.read(&mut bytes).await {
                showing.show(&bytes[..length]);
            }
        });
        stop.run_until_cancelled(process.child.wait()).await;
        let code = process.end().await.0.and_then(|status| status.code());
        let _ = tokio::time::timeout(LAST_OUTPUT, &mut showing).await;
        showing.abort();
        self.0.lock().remove(&order);
        shared.shown.send_modify(|shown| shown.exited = Some(code));
        code
    }

    /// Joins a person to the oldest terminal. With none, it hangs up, and they ask again.
    pub async fn join(
        &self,
        mut reader: Reader<impl AsyncRead + Unpin>,
        mut writer: Writer<impl AsyncWrite + Unpin>,
        size: Option<Size>,
    ) -> anyhow::Result<()> {
        let Some(shared) = self.0.lock().values().next().cloned() else { return Ok(()) };
        let mut shown = shared.shown.subscribe();
        let (recent, mut sent) = shown.borrow().replay.recent();
        writer.control(Control::Opened).await?;
        writer.data(&recent).await?;
        if let Some((rows, columns)) = size {
            // A change of size has a full-screen program draw what the replay no longer holds.
            if shown.borrow().replay.is_partial() {
                resize(&shared.keys, (rows, columns.saturating_sub(1)));
                tokio::time::sleep(REDRAW).await;
            }
            resize(&shared.keys, (rows, columns));
        }
        let typing = async {
            loop {
                match reader.next().await.context("the person has left")? {
                    Frame::Data(bytes) => drop(shared.type_in(&bytes).await),
                    Frame::Control(Control::Resize(size)) => resize(&shared.keys, size),
                    Frame::Control(_) => {}
                }
            }
        };
        let showing = async {
            loop {
                let (bytes, exited) = {
                    let shown = shown.borrow_and_update();
                    (shown.replay.since(&mut sent), shown.exited)
                };
                // What they typed before leaving is still taken in.
                if writer.data(&bytes).await.is_err() {
                    return std::future::pending().await;
                }
                if let Some(code) = exited {
                    return Ok(writer.control(Control::Exited(code)).await?);
                }
                shown.changed().await?;
            }
        };
        tokio::select! {
            result = typing => result,
            result = showing => result,
        }
    }
}

impl Shared {
    fn show(&self, bytes: &[u8]) {
        // Some programs give up if nothing says where the cursor is.
        if self.shown.is_closed() && bytes.windows(4).any(|four| four == b"\x1b[6n") {
            let _ = rustix::io::write(&self.keys, b"\x1b[1;1R");
        }
        self.shown.send_modify(|shown| shown.replay.push(bytes));
    }

    async fn type_in(&self, mut bytes: &[u8]) -> std::io::Result<()> {
        while !bytes.is_empty() {
            self.keys.writable().await?;
            match self.keys.try_write(bytes) {
                Ok(length) => bytes = &bytes[length..],
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
