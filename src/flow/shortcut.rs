//! What the fast loop reads instead of blocks: where a window of outcomes leads, in one step.

use super::block::Block;
use super::mapped::{BlockId, UNLINKED};
use crate::image::Location;
use crate::pt::WINDOW;

/// What to do at the block that a shortcut leads to. If that is a call, a return or an indirect
/// jump, the shortcut's instructions include the block's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// These outcomes have not been seen here before.
    Unplanned,
    /// The general walk must pass the block.
    Stop,
    /// The block is in another function: at a plain one's entry, in a stub, or elsewhere.
    TailCall,
    JumpToStub,
    OtherJump,
    CallStub,
    /// A retpoline's inner call, in code that has a name.
    CallRedirect,
    OtherCall,
    IndirectCall,
    /// Take the block's own shortcut.
    Continue = 1 << 4,
    Return = 1 << 5,
    /// In the normal style, to a function with the plain role.
    Call = 1 << 6,
    IndirectJump = 1 << 7,
}

impl Action {
    /// For the four commonest, which have a bit each. A chain of `==` would be compiled to a jump
    /// through a table, which takes longer to find out that it was mispredicted.
    #[inline(always)]
    pub fn is(self, common: Self) -> bool {
        self as u8 & common as u8 != 0
    }
}

/// A way through conditional branches and direct jumps, within one function and one inlined scope.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Shortcut {
    pub to: BlockId,
    pub instructions: u16,
    /// How many outcomes it uses up.
    pub outcomes: u8,
    pub action: Action,
}

/// A block's shortcuts, by the coming outcomes. One that uses fewer than a window has is repeated
/// for all values of the rest.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Shortcuts(pub [Shortcut; 1 << WINDOW]);

impl Shortcuts {
    pub fn unplanned(block: BlockId) -> Self {
        let nowhere =
            Shortcut { to: block, instructions: 0, outcomes: 0, action: Action::Unplanned };
        Self([nowhere; 1 << WINDOW])
    }

    /// Sets it for all windows that share their first `outcomes` with this one.
    pub fn set(&mut self, window: usize, outcomes: usize, shortcut: Shortcut) {
        let rest = WINDOW - outcomes;
        self.0[window >> rest << rest..][..1 << rest].fill(shortcut);
    }
}

/// The part of a block that calls and returns need, small enough to stay in the cache.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct BlockLinks {
    /// The bits of the location after the block.
    end: u64,
    pub function: Location,
    /// The function that it calls. Valid once a shortcut leads to its direct call.
    pub callee: Location,
    pub edges: [BlockId; 2],
}

impl BlockLinks {
    pub fn new(unbiased: &Block) -> Self {
        let function = unbiased.start.function;
        Self { end: unbiased.end(), function, callee: function, edges: [UNLINKED; 2] }
    }

    /// The address after the block.
    #[inline(always)]
    pub fn end(&self, bias: u64) -> u64 {
        bias.wrapping_add(self.end)
    }
}
