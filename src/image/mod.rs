//! Code bytes and symbols: ELF files, the vDSO, the kernel and JIT code.

mod advice;
mod binary;
mod bundle;
mod code;
mod constants;
pub mod debug;
mod demangle;
mod elf;
mod ifunc;
mod images;
mod jit;
pub mod kallsyms;
mod kernel;
mod location;
#[cfg(recorder)]
mod lookup;
mod naming;
mod plt;
mod presence;
pub mod query;
mod role;
pub mod runtimes;
mod scopes;
mod search;
mod shared;
mod source;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;

pub use code::Code;
pub use debug::SourceLine;
pub use demangle::demangle;
pub use elf::ElfFile;
pub use images::Images;
#[cfg(recorder)]
pub use jit::perf_map;
#[cfg(recorder)]
pub use kernel::its_thunks;
pub use location::{ImageId, Location, is_kernel_address};
pub use presence::Presence;
pub use role::{Handled, Role, SPECULATION_TRAP};
pub use scopes::ScopeId;
pub use search::{SearchPaths, hex};
pub use source::is_library_source;
pub use unwind::RbxRule;
#[cfg(recorder)]
pub use {
    binary::{Binary, Downloads},
    elf::ElfFunction,
};

#[cfg(fuzzing)]
pub fn parse_symbol_files(bytes: &[u8]) {
    drop((
        jit::dump::parse(bytes),
        jit::perf_map::parse(bytes).count(),
        kernel::symbol_table::SymbolTable::of_kallsyms(
            shared::Shared::Owned(bytes.to_vec().into()),
            kernel::symbol_table::Boot::Same,
            &[],
        ),
    ));
}
