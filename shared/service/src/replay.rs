//! Taking a run's steps again, from its history.
