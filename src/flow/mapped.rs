//! A block is kept once, wherever processes have mapped its file. A walk also needs its address.

/// An index into one worker's graph.
pub type BlockId = u32;
pub const UNLINKED: BlockId = BlockId::MAX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct MappedBlock {
    pub id: BlockId,
    /// Its address, less the bits of its location. All blocks of one mapping have the same.
    pub bias: u64,
}

impl MappedBlock {
    /// Another block of the same mapping.
    #[inline(always)]
    pub fn sibling(self, id: BlockId) -> Self {
        Self { id, ..self }
    }
}
