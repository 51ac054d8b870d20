//! One thread's whole stack, and the rules that need more of it than a chunk has.

mod alignment;
mod deoptimisation;
mod fibers;
mod filters;
mod gaps;
mod gates;
mod guests;
mod handle;
mod kernel;
mod signals;
mod state;
mod stints;
mod transactions;
mod transfers;
mod unwind;
mod writes;

pub use handle::{Common, Thread};
pub use state::ThreadStack;
