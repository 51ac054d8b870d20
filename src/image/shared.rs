//! Bytes that several tables point into, and that live as long as any of them.

use std::ops::Deref;
use std::sync::Arc;

use memmap2::Mmap;

#[derive(Clone, Debug)]
pub enum Shared {
    Mapped(Arc<Mmap>),
    Owned(Arc<Vec<u8>>),
}

impl Deref for Shared {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }
}

// SAFETY: the bytes are behind an `Arc` and never change, so a move leaves them where they are.
unsafe impl gimli::StableDeref for Shared {}
// SAFETY: a clone shares the same bytes.
unsafe impl gimli::CloneStableDeref for Shared {}
