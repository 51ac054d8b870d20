//! Files that commands write.

mod destination;
mod file;
mod staging;

pub use destination::Destination;
pub use file::Output;
