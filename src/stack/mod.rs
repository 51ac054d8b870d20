//! Frames within a chunk, and the stitch across chunks.

mod batch;
mod chunk;
mod coverage;
mod fills;
mod frames;
mod inlines;
mod lens;
mod merge;
mod parked;
mod stitch;
mod thread;

pub use batch::{Batch, Part, with_work};
pub use chunk::{ChunkStacks, SettledChunk};
pub use coverage::{Coverage, Covered};
pub use fills::Fills;
pub use inlines::Inliner;
pub use lens::{Focus, Lens, Seen};
pub use merge::{LAST_TURN, Merge, Timed, Turn};
pub use stitch::Stitch;
