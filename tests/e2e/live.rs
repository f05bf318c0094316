//! Transcripts and the live feed.
