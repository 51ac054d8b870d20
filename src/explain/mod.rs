//! A function's slowest calls, and how they differ from its median one.

mod call_finder;
mod call_trees;
mod divergence;
mod driver;
mod ranking;
mod text;
mod time_breakdown;

pub use driver::explain;
pub use text::render;
