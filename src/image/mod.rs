//! Code bytes and symbols.

mod demangle;
mod elf;

pub use demangle::demangle;
pub use elf::{ElfFile, ElfFunction};
