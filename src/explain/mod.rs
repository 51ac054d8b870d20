//! The slow calls of a function, and why they were slow.
//!
//! ```text
//! finder ─▶ ranking ─▶ choice ─▶ trees ─▶ breakdown ─▶ cause ─▶ model ─▶ text | json
//! `─── one whole pass ───────'   `─ just the chosen calls ──'
//! ```

mod call;
mod call_finder;
mod call_tree;
mod call_trees;
mod cause;
mod choice;
mod comparison;
mod driver;
mod excerpts;
mod grouping;
mod headline;
mod json;
mod line_counts;
mod lines;
mod model;
mod outline;
mod own_code;
mod pieces;
mod ranking;
mod sites;
mod span_finder;
mod standouts;
mod text;
mod time_breakdown;

pub use choice::{Request, Subject};
pub use driver::{explain, refuse_samples};
pub use excerpts::write_excerpts;
pub use json::{explanation_json, standouts_json};
pub use standouts::standouts;
pub use text::{explanation_text, standouts_text};
