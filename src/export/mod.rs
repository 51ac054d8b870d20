//! Consumers of the stitch's marks, and the files that they write. They never see a packet.

mod annotations;
pub mod fxt;
mod shaper;
mod sieve;
mod slices;

pub use shaper::{Extras, Shaped, Shaper};
pub use sieve::Kept;
pub use slices::{Slice, SliceCollector};
