//! Finds the common packets in a run of bytes, 64 bytes at a time where the CPU has vectors.
//!
//! Read one by one, packets cost a mispredicted branch for every few of them. The scan only notes
//! where they are, and later loops each read the packets of one kind.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod columns;
mod scanner;
#[cfg(target_arch = "x86_64")]
mod vector;

pub(super) use columns::{Columns, ROOM, SCAN_BYTES, part, part_mut};
pub use scanner::Scanner;
