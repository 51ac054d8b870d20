//! Listings of the trace, a line each, from before any stack is built.

mod buffer;
mod driver;
mod flow;
mod line;
mod listing;
mod packets;

pub use line::{Field, Format};
pub use listing::Listing;
