//! Frames within a chunk, the stitch across chunks, and the runs that come out of it.

mod batch;
mod chunk;
mod chunk_sink;
#[cfg(test)]
mod chunk_tests;
mod coverage;
mod cut;
mod frames;
mod hindsight;
mod joiner;
mod lineage;
#[cfg(test)]
mod lineage_tests;
mod merge;
mod outline;
mod parked;
mod pending_run;
mod queued;
mod runtimes;
mod sequencer;
mod stepped;
mod stitch;
mod thread;
mod threads;
mod track_writer;
mod vec_end;

pub use batch::Batch;
pub use chunk::{ChunkStacks, SettledChunk};
pub use coverage::{Coverage, Covered};
pub use cut::Cut;
pub use hindsight::Hindsight;
pub use joiner::{Joiner, Slot};
pub use merge::{LAST_IN_ORDER, Merge, MergeOrder, Timed};
pub use pending_run::PendingRun;
pub use queued::QueuedChunk;
pub use sequencer::Sequencer;
pub use stepped::SteppedStacks;
pub use stitch::{SavedStitch, Stitch};
