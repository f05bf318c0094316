//! Each group of commands: its arguments, and where each is carried out.

pub mod act;
pub mod author;
pub mod look;
pub mod operate;
pub mod tokens;
