//! A profile as files for other programs.

pub mod folded;
pub mod html;
pub mod json;
pub mod pprof;
