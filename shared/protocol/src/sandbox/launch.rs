//! What a driver gives a sandbox when it starts it, and what it finds later.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{RunId, api::LocalOptions, settings::Repos, usage::Prices};

/// What a custodian is started with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// The run that it serves.
    pub run: RunId,
    /// The workspace's volume, as the harness sees it.
    pub volume: PathBuf,
    /// Where it runs.
    pub site: Site,
    /// The repositories that have a secret.
    pub logins: Vec<Repos>,
    /// The deployment's own prices.
    pub prices: Prices,
}

/// Where a sandbox runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    /// On the user's machine.
    Local {
        /// The local deployment's data folder, which says where the API is.
        data: PathBuf,
        /// The user's home, which stays unreadable bar the toolchains in it.
        home: Option<PathBuf>,
        /// How its agents and commands are kept in.
        options: LocalOptions,
    },
    /// In a pod.
    Pod {
        /// The API's address.
        api: String,
        /// Whether the workflow has at most one agent, so that there is nobody to keep apart.
        solitary: bool,
    },
}

/// What a driver and the programs of a sandbox agree on.
pub mod layout {
    /// The custodian's environment variable for its [`Launch`](super::Launch).
    pub const LAUNCH: &str = "SPRAG_LAUNCH";
    /// The custodian's environment variable for its token.
    pub const TOKEN: &str = "SPRAG_SANDBOX_TOKEN";
    /// The harness's environment variable for its custodian's address.
    pub const CUSTODIAN: &str = "SPRAG_CUSTODIAN";
    /// In a pod, the work container's part of the volume.
    pub const WORK: &str = "/work";
    /// In a pod, the custodian's part of the volume.
    pub const CUSTODY: &str = "/custody";
    /// In a pod, where the custodian leaves its binary (`sprag`) and its address (`custodian`).
    pub const HANDOVER: &str = "/sprag";

    /// Removes a folder that programs have worked in, if it is there. Some, Go among them, leave
    /// folders that their owner cannot write to.
    pub fn remove_tree(folder: &std::path::Path) -> std::io::Result<()> {
        if std::fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return Ok(());
        }
        std::process::Command::new("chmod").args(["-R", "u+rwX"]).arg(folder).status()?;
        std::fs::remove_dir_all(folder)
    }
}

/// How a sandbox was found to be. Each variant but the first says why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It is running, or about to.
    Running,
    /// It cannot start yet.
    Waiting(String),
    /// It has ended, and another may do better.
    Gone(String),
    /// No sandbox of its workspace can work. The volume is still there.
    Broken(String),
    /// Its volume is gone.
    Lost(String),
}
