//! How bodies are stored.

use std::{cell::RefCell, io::Read};

use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::Error;

/// A body as it is stored.
pub fn compress(bytes: &[u8]) -> Vec<u8> {
    thread_local! {
        // Making a context costs more than compressing a run.
        static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> =
            RefCell::new(zstd::bulk::Compressor::new(1).expect("level 1 exists"));
    }
    COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress(bytes))
        .expect("compressing in memory succeeds")
}

/// A stored body as it was.
pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    let mut plain = Vec::new();
    let read = CONTEXT.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
        zstd::Decoder::with_context(bytes, context).read_to_end(&mut plain)
    });
    read.map(|_| plain).map_err(|error| Error::Damaged(error.to_string()))
}
