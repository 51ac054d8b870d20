//! The functions that a file's IFUNCs choose among. Stripping removes their own names.

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use super::demangle::demangle;
use super::elf::ElfFile;

/// BSD's names for `memcmp`, `strchr` and `strrchr`.
const OBSOLETE_NAMES: [&str; 3] = ["bcmp", "index", "rindex"];

/// File offsets with the name of each IFUNC that may pick them, the most familiar first.
pub struct Implementations(Vec<(u64, String)>);

impl Implementations {
    /// A resolver loads the address of each candidate with `lea`.
    pub fn read(elf: &ElfFile) -> Self {
        let mut found = Vec::new();
        for resolver in elf.functions().filter(|function| function.is_indirect) {
            let code = elf.bytes_at(resolver.address).filter(|_| elf.is_64_bit());
            let code = code.and_then(|code| code.get(..resolver.size as usize)).unwrap_or_default();
            let loads = Decoder::with_ip(64, code, resolver.address, DecoderOptions::NONE)
                .into_iter()
                .filter(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand());
            let offsets = loads.filter_map(|load| elf.file_offset(load.ip_rel_memory_address()));
            found.extend(offsets.map(|offset| (offset, demangle(resolver.name()))));
        }
        found.sort_by_cached_key(|(offset, name)| {
            let is_obsolete = OBSOLETE_NAMES.contains(&name.as_str());
            (*offset, name.starts_with('_'), is_obsolete, name.len(), name.clone())
        });
        Self(found)
    }

    pub fn names_of(&self, offset: u64) -> impl Iterator<Item = &str> {
        let rest = &self.0[self.0.partition_point(|&(start, _)| start < offset)..];
        rest.iter().take_while(move |&&(start, _)| start == offset).map(|(_, name)| name.as_str())
    }

    pub fn all(&self) -> impl Iterator<Item = (u64, &str)> {
        self.0.iter().map(|(offset, name)| (*offset, name.as_str()))
    }
}
