//! Where everything that is collected goes: into one file, or into an archive of snapshots.

mod archive;
mod budget;
mod hook;
mod kept;
mod one_file;
mod placement;
mod pool;
mod worker;
mod writer;

pub(super) use writer::{Blueprint, Destination, Ticket};
