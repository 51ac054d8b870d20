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

/// All that decoding a block depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlockKey {
    location: Location,
    /// Zero, unless the code would be read differently at another address.
    address: u64,
    /// Of code that changes.
    version: u32,
    /// The distance to the end of the mapping.
    limit: u32,
    mode: Mode,
}

impl BlockKey {
    pub fn new(source: &Code, address: u64, mode: Mode) -> Self {
        // Narrower modes wrap their branch targets round.
        let can_move =
            mode == Mode::Bits64 && source.patched.is_none() && !is_kernel_address(address);
        Self {
            location: source.location,
            address: if can_move { 0 } else { address },
            version: source.patched.map_or(0, |(_, version)| version as u32),
            limit: source.limit.try_into().unwrap_or(u32::MAX),
            mode,
        }
    }
}

/// A clone is a handle to the same blocks.
#[derive(Clone)]
pub struct BlockCache<'code> {
    pub(super) capture: &'code Capture,
    pub(super) images: &'code Images,
    detail: Detail,
    shards: Arc<[Mutex<FxHashMap<BlockKey, Block>>; SHARDS]>,
}

impl<'code> BlockCache<'code> {
    pub fn new(capture: &'code Capture, images: &'code Images, detail: Detail) -> Self {
        Self {
            capture,
            images,
            detail,
            shards: Arc::new(std::array::from_fn(|_| Mutex::default())),
        }
    }

    /// The block at `address`, moved to where its address equals the bits of its location.
    pub(super) fn get(&self, key: BlockKey, source: Code, address: u64) -> Block {
        let decode = || {
            let block = Block::decode(self.images, source, address, key.mode, self.detail);
            block.moved_by(source.location.to_bits().wrapping_sub(address))
        };
        // A damaged trace can name any number of addresses without code.
        if source.bytes.is_empty() {
            return decode();
        }
        // The table itself uses the hash's lowest and highest bits.
        let shard = &self.shards[(FxBuildHasher.hash_one(key) >> 32) as usize % SHARDS];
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
