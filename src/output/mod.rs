//! Files that commands write.

mod destination;
mod file;
mod parallel_writes;
mod staging;

pub use destination::Destination;
pub use file::Output;
