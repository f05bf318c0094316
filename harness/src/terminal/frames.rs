//! What passes over the line.

use std::io;

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::{
    bytes::Bytes,
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
};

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
