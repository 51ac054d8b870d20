//! Code bytes and symbols: ELF files, the vDSO and the kernel.

mod binary;
mod demangle;
mod elf;
mod images;
mod kernel;
mod location;
mod plt;
mod role;
mod search;
mod symbols;
mod unwind;

pub use demangle::demangle;
pub use elf::ElfFile;
pub use images::Images;
pub use location::{ImageId, Location, is_kernel_address};
pub use role::{Role, SPECULATION_TRAP};
pub use search::{SearchPaths, hex};
