//! Consumers of the stitch's marks, and the files that they write. They never see a packet.

mod annotations;
pub mod fxt;
mod names;
mod output;
mod shaper;
mod sieve;
mod slices;
mod staging;

pub use names::Names;
pub use output::Output;
pub use shaper::{Extras, Shaped, Shaper};
pub use sieve::Kept;
pub use slices::{Slice, SliceCollector};
