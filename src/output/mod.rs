//! Files that commands write.

mod file;
mod parallel_writes;
mod staging;

pub use file::Output;
