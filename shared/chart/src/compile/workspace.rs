//! Workspaces.

use serde_json::json;
use sprag_protocol::workspace::PodSettings;

use super::Builder;
use crate::{
    chart::{Site, WorkspacePlan},
    convert,
    expression::Template,
    yaml::{Node, Shape},
};

const KEYS: [&str; 6] = ["repos", "branch", "env", "idle", "setup", "services"];

impl Builder<'_, '_> {
    pub fn workspace(&mut self, node: &Node, site: &Site) -> WorkspacePlan {
        self.reader().keys(node, &[&KEYS[..], &PodSettings::KEYS].concat());
        let pod = PodSettings::KEYS.iter().filter_map(|key| node.entry(key).cloned()).collect();
        let services = node.get("services").and_then(|one| self.fixed_as(one, convert::services));
        let early = &Site { before_workspace: true, ..site.clone() };
        WorkspacePlan {
            repos: self.option(node, "repos", early, convert::repos),
            branch: self.option(node, "branch", early, convert::branch),
            idle: self.option(node, "idle", early, convert::milliseconds),
            env: self.option(node, "env", site, convert::env),
            setup: self.setup(node, site),
            pod: self.converted(
                &Node { at: node.at.clone(), shape: Shape::Map(pod) },
                early,
                convert::pod,
            ),
            services: services.unwrap_or_default(),
        }
    }

    fn setup(&mut self, workspace: &Node, site: &Site) -> Template {
        let Some(node) = workspace.get("setup").filter(|node| node.is_map()) else {
            return self.option(workspace, "setup", site, convert::setup);
        };
        self.reader().keys(node, &["argv", "shell"]);
        match self.reader().text_at(node, "shell") {
            Some(shell) => Template::literal(&node.at, json!(["sh", "-c", shell])),
            None => self.option(node, "argv", site, convert::argv),
        }
    }
}
