//! The CPU's stack of return addresses, which lets it trace a return as one bit.

use super::mapped::{BlockId, MappedBlock};

const DEPTH: usize = 64;

/// The block that made a call, and the view in which it did.
#[derive(Clone, Copy)]
pub struct Caller {
    bias: u64,
    id: BlockId,
    pub view: u32,
}

const NO_VIEW: u32 = u32::MAX;

impl Caller {
    #[inline(always)]
    pub fn block(self) -> MappedBlock {
        MappedBlock { id: self.id, bias: self.bias }
    }
}

pub const NO_CALLERS: [Caller; DEPTH] = [Caller { bias: 0, id: 0, view: NO_VIEW }; DEPTH];

/// A ring, so that when full it drops its oldest entry, as the CPU does. An empty place has no view,
/// which saves keeping a count.
pub struct ReturnStack<'a> {
    callers: &'a mut [Caller; DEPTH],
    /// The pushes less the pops, which wraps round.
    pub top: usize,
}

impl<'a> ReturnStack<'a> {
    pub fn new(callers: &'a mut [Caller; DEPTH]) -> Self {
        Self { callers, top: 0 }
    }

    /// The same stack with a `top` of its own, which a loop can keep in a register and then put back.
    #[inline(always)]
    pub fn reborrow(&mut self) -> ReturnStack<'_> {
        ReturnStack { callers: self.callers, top: self.top }
    }

    #[inline(always)]
    pub fn push(&mut self, block: MappedBlock, view: u32) {
        self.top = self.top.wrapping_add(1);
        self.callers[self.top % DEPTH] = Caller { bias: block.bias, id: block.id, view };
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Caller> {
        Some(self.callers[self.top % DEPTH]).filter(|caller| caller.view != NO_VIEW)
    }

    /// The latest caller, if it called in this view.
    #[inline(always)]
    pub fn peek_in(&self, view: u32) -> Option<MappedBlock> {
        let caller = self.callers[self.top % DEPTH];
        (caller.view == view).then(|| caller.block())
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Caller> {
        let caller = self.peek();
        self.callers[self.top % DEPTH].view = NO_VIEW;
        self.top = self.top.wrapping_sub(1);
        caller
    }

    /// In no order.
    pub fn callers(&self) -> impl Iterator<Item = MappedBlock> {
        self.callers.iter().filter(|caller| caller.view != NO_VIEW).map(|caller| caller.block())
    }

    pub fn clear(&mut self) {
        while self.pop().is_some() {}
    }
}
