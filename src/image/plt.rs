//! The procedure linkage tables, whose entries have no symbols.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};

use super::elf::ElfFile;
use super::role::Role;

pub struct Plt {
    /// The file offsets of each table, and the size of its entries.
    tables: Vec<(Range<u64>, u64)>,
}

impl Plt {
    pub fn read(elf: &ElfFile) -> Self {
        let tables = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| {
            let section = elf.section(name)?;
            let start = elf.file_offset(section.address)?;
            Some((
                start..start + section.bytes.len() as u64,
                if section.entry_size == 8 { 8 } else { 16 },
            ))
        });
        Self { tables: tables.collect() }
    }

    /// The entry that covers `offset`.
    pub fn entry(&self, elf: &ElfFile, offset: u64) -> Option<(Range<u64>, Role)> {
        let (table, size) = self.tables.iter().find(|(table, _)| table.contains(&offset))?;
        let start = offset - (offset - table.start) % size;
        // Only the binder's entry opens by pushing a word from memory.
        let is_binder = matches!(elf.bytes().get(start as usize..)?, [0xff, 0x35 | 0xb3, ..]);
        Some((
            start..table.end.min(start + size),
            if is_binder { Role::LazyBinder } else { Role::Stub },
        ))
    }

    /// The symbol that the entry starting at `offset` jumps to.
    pub fn target<'a>(&self, elf: &'a ElfFile, offset: u64) -> Option<&'a [u8]> {
        let (entry, _) = self.entry(elf, offset)?;
        let code = elf.bytes().get(entry.start as usize..entry.end as usize)?;
        let jump = Decoder::with_ip(64, code, elf.address(entry.start)?, DecoderOptions::NONE)
            .into_iter()
            .find(iced_x86::Instruction::is_ip_rel_memory_operand)?;
        elf.import_at(jump.ip_rel_memory_address())
    }
}
