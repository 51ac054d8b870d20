//! Code bytes and symbols: ELF files, the vDSO and the kernel.

mod binary;
mod demangle;
mod elf;
mod images;
mod kernel;
#[cfg(recorder)]
pub mod lines;
mod location;
mod plt;
#[cfg_attr(not(recorder), expect(dead_code))]
pub mod query;
mod role;
mod search;
mod symbols;
mod unwind;

pub use demangle::demangle;
pub use elf::ElfFile;
#[cfg(recorder)]
pub use elf::ElfFunction;
pub use images::Images;
pub use location::{ImageId, Location, is_kernel_address};
pub use role::{Role, SPECULATION_TRAP};
pub use search::{SearchPaths, hex};
