//! The local deployment's folder.

use std::{
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use sprag_client::local::write_private;

/// Makes the folder if need be, with its contents closed to other users, and returns its real path.
pub fn open(chosen: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let data = chosen
        .or_else(|| Some(dirs::data_local_dir()?.join("sprag")))
        .context("there is no home folder; set SPRAG_DATA")?;
    let make = |name| DirBuilder::new().recursive(true).mode(0o700).create(data.join(name));
    let made = ["store", "sandboxes", "workspaces"]
        .into_iter()
        .try_for_each(make)
        .and_then(|()| data.canonicalize());
    made.with_context(|| format!("cannot use {} for sprag's data", data.display()))
}

/// A secret that is made once and kept. Only the folder's server may ask.
pub fn secret(data: &Path, name: &str) -> anyhow::Result<String> {
    let path = data.join("store").join(name);
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let secret = new_secret();
            write_private(&path, secret.as_bytes())?;
            Ok(secret)
        }
        kept => kept.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// 244 random bits.
pub fn new_secret() -> String {
    format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}
