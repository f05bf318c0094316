//! The workflows that come with sprag.

/// Each one's name and text.
pub const WORKFLOWS: [(&str, &str); 1] = [("task", include_str!("../../../workflows/task.yaml"))];

/// What a shipped workflow's name is prefixed with in a bundle.
pub const PREFIX: &str = "shipped:";

/// The text of the shipped workflow with this name.
pub fn text(name: &str) -> Option<&'static str> {
    WORKFLOWS.iter().find(|(shipped, _)| *shipped == name).map(|(_, text)| *text)
}
