//! The graph's short cuts: what the fast loop needs to pass a block, in half a cache line.

use super::block::Block;
use super::classify::Ending;
use super::graph::{BlockId, UNLINKED};
use crate::image::{Location, Role};

/// What the fast loop does at a block's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Conditional,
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
                Ending::Conditional => Action::Conditional,
                Ending::Jump => Action::Jump,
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
