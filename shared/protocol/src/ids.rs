use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = <$inner as FromStr>::Err;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id! {
    /// Names a run. It is random from its first character, so a short prefix tells runs apart.
    RunId(Uuid)
}

id! {
    /// Names one invocation within a run, and so the turn or the order that carries it out.
    InvocationId(u64)
}

id! {
    /// Names a workspace within a run.
    WorkspaceId(u64)
}

impl RunId {
    /// The prefix shown to people.
    pub fn short(self) -> String {
        self.to_string()[..8].to_owned()
    }

    /// The name of a workspace's pod and of its volume claim.
    pub fn pod_name(self, workspace: WorkspaceId) -> String {
        format!("sprag-{}", self.workspace_name(workspace))
    }

    /// The name of one of this run's workspaces, unique in the deployment.
    pub fn workspace_name(self, workspace: WorkspaceId) -> String {
        format!("{self}-{workspace}")
    }
}

/// Names one life of a workspace's sandbox. Only the newest generation is listened to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxId {
    /// The workspace that it serves.
    pub workspace: WorkspaceId,
    /// Counts the workspace's sandboxes from 1.
    pub generation: u32,
}
