//! The graph's short cuts: what the fast loop needs to pass a block.

use super::block::Block;
use super::classify::Ending;
use super::graph::{BlockId, UNLINKED};
use super::queue::Item;
use crate::image::{Location, Role};

/// A conditional branch's plain edges, by the kind of the next item. Each is a block above the
/// number of instructions on the way there, or zero. Most of a walk reads nothing but these.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Fork([u32; 4]);

const INSTRUCTION_BITS: u32 = 12;

impl Fork {
    /// An edge that does not fit is left to the general walk.
    pub fn set(&mut self, edge: usize, next: BlockId, instructions: u32) {
        if next >> (32 - INSTRUCTION_BITS) == 0 && instructions >> INSTRUCTION_BITS == 0 {
            self.0[edge] = next << INSTRUCTION_BITS | instructions;
        }
    }

    #[inline(always)]
    pub fn follow(&self, item: Item) -> Option<(BlockId, u64)> {
        let edge = self.0[item.kind()];
        (edge != 0).then_some((edge >> INSTRUCTION_BITS, u64::from(edge) % (1 << INSTRUCTION_BITS)))
    }
}

/// What the fast loop does at a block's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Jump,
    Call,
    Return,
    IndirectJump,
    IndirectCall,
    /// It leaves the block to the general walk.
    Other,
}

/// An edge that is not [`UNLINKED`] is plain: it stays in its function or is an ordinary call, and
/// it cannot lead round in a circle without a packet. It also skips any jumps at its far end.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Step {
    pub next: [BlockId; 2],
    /// The instructions in the blocks that each edge skips.
    pub skipped: [u16; 2],
    pub instructions: u16,
    pub action: Action,
    /// A call to this block needs no more than a slice.
    pub is_plain: bool,
    pub function: Location,
    /// The address after the block.
    pub end: u64,
}

impl Step {
    pub fn new(block: &Block) -> Self {
        Self {
            next: [UNLINKED; 2],
            skipped: [0; 2],
            instructions: block.instructions,
            action: match block.ending {
                Ending::Jump | Ending::FallThrough => Action::Jump,
                Ending::Call => Action::Call,
                Ending::Return => Action::Return,
                Ending::IndirectJump => Action::IndirectJump,
                Ending::IndirectCall => Action::IndirectCall,
                _ => Action::Other,
            },
            is_plain: block.start.role == Role::Plain,
            function: block.start.function,
            end: block.end(),
        }
    }
}
