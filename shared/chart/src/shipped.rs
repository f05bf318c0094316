//! The workflows that come with sprag.

/// Each one's name and text.
pub const WORKFLOWS: [(&str, &str); 4] = [
    ("task", include_str!("../../../workflows/task.yaml")),
    ("issue-to-pr", include_str!("../../../workflows/issue-to-pr.yaml")),
    ("plan-code-review", include_str!("../../../workflows/plan-code-review.yaml")),
    ("backlog", include_str!("../../../workflows/backlog.yaml")),
];

/// What a shipped workflow's name is prefixed with in a bundle.
pub const PREFIX: &str = "shipped:";

/// The text of the shipped workflow with this name.
pub fn text(name: &str) -> Option<&'static str> {
    WORKFLOWS.iter().find(|(shipped, _)| *shipped == name).map(|(_, text)| *text)
}
