//! A profile as text for people, and as files for other programs.

pub mod folded;
pub mod html;
pub mod json;
pub mod pprof;
pub mod requests;
pub mod table;
pub mod tree;
pub mod waits;
