//! Storing and reading transcripts.
