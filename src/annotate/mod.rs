//! Counts and times for every block, edge and line.

mod annotation;
mod binaries;
mod by_call;
mod counter;
mod counts;
mod driver;
mod figures;
mod flow_graph;
pub mod formats;
mod frames;
mod line_tree;
mod listing;
mod loops;
mod sources;
mod tally;

pub use annotation::Shown;
pub use binaries::choose_binaries;
pub use counter::{Counted, Counter};
pub use counts::Counts;
pub use driver::annotate;
pub use figures::Meter;
pub use line_tree::{LineNode, line_tree, own_line};
pub use listing::Listing;
pub use sources::{Sources, Status};
pub use tally::Tally;
