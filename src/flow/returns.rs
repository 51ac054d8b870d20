//! The CPU's stack of return addresses, which lets it trace a return as one bit.

use super::graph::BlockId;

const DEPTH: usize = 64;

/// The block that made a call, and the view in which it did.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub block: BlockId,
    pub view: u32,
}

pub struct ReturnStack {
    callers: [Caller; DEPTH],
    top: usize,
    count: usize,
}

impl ReturnStack {
    pub fn new() -> Self {
        Self { callers: [Caller::default(); DEPTH], top: 0, count: 0 }
    }

    /// When full it drops its oldest entry, as the CPU does.
    #[inline(always)]
    pub fn push(&mut self, caller: Caller) {
        self.top = self.top.wrapping_add(1);
        self.callers[self.top % DEPTH] = caller;
        self.count = DEPTH.min(self.count + 1);
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Caller> {
        (self.count != 0).then(|| self.callers[self.top % DEPTH])
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Caller> {
        let caller = self.peek()?;
        self.top = self.top.wrapping_sub(1);
        self.count -= 1;
        Some(caller)
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }
}
