//! The decoded blocks of a whole command, which its workers and the traced processes all share.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::block::{Block, Detail};
use crate::image::{Code, Images, Location, is_kernel_address};
use crate::pt::Mode;
use crate::recording::Capture;

/// Enough for workers to seldom want the same lock.
const SHARDS: usize = 64;

type Shard = Mutex<FxHashMap<BlockKey, Block>>;

/// All that decoding a block depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockKey {
    /// The location's bits, with the mode's width above them, which saves a word in every table.
    location_and_mode: u64,
    /// Zero, unless the code would be read differently at another address.
    address: u64,
    /// Of code that changes.
    version: u32,
    /// The distance to the end of the mapping.
    limit: u32,
}

impl BlockKey {
    pub fn new(source: &Code, address: u64, mode: Mode) -> Self {
        // Narrower modes wrap their branch targets round.
        let can_move =
            mode == Mode::Bits64 && source.patched.is_none() && !is_kernel_address(address);
        Self {
            location_and_mode: source.location.to_bits() | (mode as u64 / 16) << Location::BITS,
            address: if can_move { 0 } else { address },
            version: source.patched.map_or(0, |(_, version)| version as u32),
            limit: source.limit.try_into().unwrap_or(u32::MAX),
        }
    }
}

/// A clone is a handle to the same blocks.
#[derive(Clone)]
pub struct BlockCache<'code> {
    pub(super) capture: &'code Capture,
    pub(super) images: &'code Images,
    detail: Detail,
    /// `None` for a single worker, whose graph has all the blocks anyway.
    shards: Option<Arc<[Shard; SHARDS]>>,
}

impl<'code> BlockCache<'code> {
    pub fn new(
        capture: &'code Capture,
        images: &'code Images,
        detail: Detail,
        workers: usize,
    ) -> Self {
        Self {
            capture,
            images,
            detail,
            shards: (workers > 1).then(|| Arc::new(std::array::from_fn(|_| Mutex::default()))),
        }
    }

    /// The block at `address`, moved to where its address equals the bits of its location.
    pub(super) fn get(&self, key: BlockKey, source: Code, address: u64, mode: Mode) -> Block {
        let decode = || {
            let block = Block::decode(self.images, source, address, mode, self.detail);
            block.moved_by(source.location.to_bits().wrapping_sub(address))
        };
        // A damaged trace can name any number of addresses without code.
        let Some(shards) = self.shards.as_ref().filter(|_| !source.bytes.is_empty()) else {
            return decode();
        };
        // The table itself uses the hash's lowest and highest bits.
        let shard = &shards[(FxBuildHasher.hash_one(key) >> 32) as usize % SHARDS];
        let lock = || shard.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().get(&key).copied();
        // Not under the lock, since decoding may have to wait for a file or its debug information.
        known.unwrap_or_else(|| {
            let block = decode();
            lock().insert(key, block);
            block
        })
    }
}
