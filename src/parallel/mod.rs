//! The tools for spreading work over threads while keeping its results in order.

mod spares;
mod stopwatch;
mod turn;
mod workers;

pub use spares::{Spares, lock};
pub use stopwatch::Stopwatch;
pub use turn::{Turn, Turns};
pub use workers::{Queue, Workers, cores};
