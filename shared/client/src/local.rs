//! The local deployment: one process locks the data folder, and records there how to reach it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// How to reach the process that serves a data folder.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// Its address.
    pub url: String,
    /// Its admin token.
    pub token: String,
    /// Its process id.
    pub pid: u32,
    /// For one that another command started in the background: a digest of what it took from that
    /// command's environment. Such a server gives way when asked.
    pub background: Option<String>,
}

fn lock_path(data: &Path) -> PathBuf {
    data.join("server.lock")
}

fn record_path(data: &Path) -> PathBuf {
    data.join("server.json")
}

/// The server of `data`, if one is running. A dead one's record is ignored, since anything may
/// have taken its port.
pub fn find(data: &Path) -> Option<Server> {
    let held = matches!(
        File::open(lock_path(data)).ok()?.try_lock_shared(),
        Err(TryLockError::WouldBlock)
    );
    serde_json::from_slice(&fs::read(record_path(data)).ok().filter(|_| held)?).ok()
}

/// The right to serve a data folder. It ends with its process, however that ends.
pub struct Claim {
    _lock: File,
    data: PathBuf,
}

impl Claim {
    /// Takes it, unless another process has it or is looking at it this instant.
    pub fn try_take(data: &Path) -> io::Result<Option<Self>> {
        let lock = File::options().create(true).append(true).open(lock_path(data))?;
        match lock.try_lock() {
            Ok(()) => {
                let _ = fs::remove_file(record_path(data));
                Ok(Some(Self { _lock: lock, data: data.to_owned() }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Tells other processes where the server is.
    pub fn publish(&self, server: &Server) -> io::Result<()> {
        write_private(&record_path(&self.data), &serde_json::to_vec(server)?)
    }
}

/// Writes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Whether `data` is still there to be served.
pub fn exists(data: &Path) -> bool {
    lock_path(data).exists()
}
