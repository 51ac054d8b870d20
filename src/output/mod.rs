//! Files that commands write.

mod file;
mod staging;

pub use file::Output;
