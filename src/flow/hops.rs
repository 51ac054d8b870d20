//! What one worker knows about the watched blocks: what shortcuts are to all other code.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::event::BranchKind;
use super::mapped::{BlockId, UNLINKED};
use super::watch::{EdgeId, Watch};

/// The way through one watched block to the next one of the same function.
#[derive(Clone, Copy)]
pub struct Hop {
    /// `UNLINKED` if it is not planned, or is for the general walk.
    pub to: BlockId,
    pub edge: EdgeId,
    /// The block's instructions again, as a step's weight.
    pub weight: f32,
    pub instructions: u16,
    /// How many outcomes it uses up: 0 or 1.
    pub outcomes: u16,
}

impl Hop {
    pub const NONE: Self =
        Self { to: UNLINKED, edge: 0, weight: 0.0, instructions: 0, outcomes: 0 };
}

/// A block, how many of its instructions ran, and its taken branch.
pub type EdgeKey = (BlockId, u16, Option<(BranchKind, Option<BlockId>)>);

/// The vectors are indexed by block, and may lag behind the graph.
pub struct Hops {
    pub watch: Arc<Watch>,
    pub is_watched: Vec<bool>,
    /// By the next outcome. A block that uses none has the same hop twice.
    pub by_outcome: Vec<[Hop; 2]>,
    pub edge_ids: FxHashMap<EdgeKey, EdgeId>,
}

impl Hops {
    pub fn new(watch: Arc<Watch>) -> Self {
        let edge_ids = FxHashMap::default();
        Self { watch, is_watched: Vec::new(), by_outcome: Vec::new(), edge_ids }
    }
}
