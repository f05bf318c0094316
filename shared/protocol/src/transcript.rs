//! What agents and commands say and do.
