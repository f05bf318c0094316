//! Reading a text that a person saved.

use std::io::Read;

use sprag_protocol::api::MAX_BODY;

/// Nothing larger than a request could be used, so no more than that is read.
pub fn read(from: impl Read) -> Result<String, String> {
    let mut bytes = Vec::new();
    from.take(MAX_BODY as u64 + 1).read_to_end(&mut bytes).map_err(|why| why.to_string())?;
    if bytes.len() > MAX_BODY {
        return Err(format!("it is larger than the limit of {} MiB", MAX_BODY >> 20));
    }
    sprag_chart::decode(&bytes)
}
