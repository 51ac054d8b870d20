//! A direct-mapped cache of the blocks that indirect branches have led to.

use super::event::Place;
use super::mapped::{BlockId, MappedBlock};
use crate::image::Role;
use crate::pt::NO_TARGET;

const SLOTS: usize = 1 << 12;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct RecentTarget {
    pub address: u64,
    bias: u64,
    id: BlockId,
    view: u32,
    /// Its function has the plain role.
    pub is_plain: bool,
    pub is_plain_entry: bool,
}

impl RecentTarget {
    const NONE: Self =
        Self { address: 0, bias: 0, id: 0, view: u32::MAX, is_plain: false, is_plain_entry: false };

    #[inline(always)]
    pub fn block(&self) -> MappedBlock {
        MappedBlock { id: self.id, bias: self.bias }
    }
}

#[inline(always)]
fn slot(address: u64) -> usize {
    (address ^ address >> 12) as usize % SLOTS
}

pub struct RecentTargets([RecentTarget; SLOTS]);

impl RecentTargets {
    pub fn new() -> Box<Self> {
        Box::new(Self([RecentTarget::NONE; SLOTS]))
    }

    /// It never finds [`NO_TARGET`], so the fast loop needs no test for the end of its queue.
    #[inline(always)]
    pub fn find(&self, address: u64, view: u32) -> Option<&RecentTarget> {
        let recent = &self.0[slot(address)];
        (recent.address == address && recent.view == view).then_some(recent)
    }

    pub fn insert(&mut self, start: Place, view: u32, MappedBlock { id, bias }: MappedBlock) {
        let (address, is_plain) = (start.address, start.role == Role::Plain);
        let is_plain_entry = is_plain && start.is_entry();
        if address != NO_TARGET {
            self.0[slot(address)] =
                RecentTarget { address, bias, id, view, is_plain, is_plain_entry };
        }
    }
}
