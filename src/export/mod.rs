//! Consumers of the stitch's marks, and the files that they write. They never see a packet.

pub mod fxt;
mod names;
mod output;
mod slices;

pub use names::Names;
pub use output::Output;
pub use slices::{Slice, SliceCollector};
