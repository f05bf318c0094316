//! Proving, testing and drawing workflows.
