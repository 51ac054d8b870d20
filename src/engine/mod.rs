//! Drives the stages: plans the chunks, walks them in parallel, stitches them, and feeds a consumer.

mod advice;
mod cache;
mod chains;
mod consuming;
mod decoder;
mod index;
mod ledger;
mod libipt_baseline;
mod mapper;
mod options;
mod packing;
mod pass;
mod plan;
mod raw;
mod recording;
mod resolution;
mod sampled;
mod selection;
mod span_head;
mod stats;
mod time_account;
mod verification;

pub use cache::CacheEntry;
pub use consuming::Consumed;
pub use decoder::{DEFAULT_CHUNK_SIZE, Decoder, Progress, SharedIndex};
pub use ledger::{ABSENT, Ledger};
pub use mapper::Halt;
pub use options::{DecodeOptions, OpenOptions};
pub use plan::Chunk;
pub use raw::RawImage;
pub use recording::Recording;
pub use stats::{Stats, Thinning};
pub use time_account::GUEST;
