//! The slow calls of a function, and why they were slow.
//!
//! ```text
//! finder ─▶ ranking ─▶ choice ─▶ trees ─▶ breakdown ─▶ cause ─▶ chain ─▶ model ─▶ text | json
//! `─── one whole pass ───────'   `─ just the times of the chosen calls ─'
//! ```

mod call;
mod call_finder;
mod call_tree;
mod call_trees;
mod cause;
mod chain;
mod choice;
mod comparison;
mod driver;
mod excerpts;
mod fired;
mod grouping;
mod headline;
mod json;
mod line_counts;
mod lines;
mod meanwhile;
mod model;
mod outline;
mod own_code;
mod parked_calls;
mod pieces;
mod ranking;
mod request_text;
mod requests;
mod scatter;
mod sites;
mod span_finder;
mod standouts;
mod study;
mod text;
mod time_breakdown;
mod wait_text;
mod wording;

pub use call::Call;
pub use choice::{Request, Subject};
pub use driver::{explain, refuse_samples};
pub use excerpts::write_excerpts;
pub use fired::Fired;
pub use json::{explanation_json, standouts_json};
pub use scatter::Grid;
pub use standouts::{LEAST_CALLS, prominence, standouts};
pub use study::Study;
pub use text::{explanation_text, standouts_text};
