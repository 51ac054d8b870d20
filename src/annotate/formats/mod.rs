//! Counts as text for people, and as files for other programs.

pub mod json;
pub mod lcov;
pub mod notes;
pub mod optimisers;
pub mod page;
pub mod text;
