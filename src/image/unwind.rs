//! What `.eh_frame` says: where functions start, and where exceptions land.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer,
    Reader, UnwindSection,
};

use super::elf::ElfFile;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// One frame description entry: a function, or a part of one.
pub struct UnwindEntry {
    pub offsets: Range<u64>,
    /// Its stack frame is already set up at its first byte, so it cannot be called.
    pub is_fragment: bool,
    /// The linked address of its table of landing pads.
    landing_pads: Option<u64>,
}

pub struct UnwindTable(Vec<UnwindEntry>);

impl UnwindTable {
    /// Keeps what comes before any damage.
    pub fn read(elf: &ElfFile) -> Self {
        let Some(section) = elf.section(".eh_frame") else { return Self(Vec::new()) };
        let mut frames = EhFrame::new(section.bytes, LittleEndian);
        frames.set_address_size(if elf.is_64_bit() { 8 } else { 4 });
        let bases = BaseAddresses::default().set_eh_frame(section.address);

        let mut table = Vec::new();
        let mut entries = frames.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
                && let Some(start) = elf.file_offset(entry.initial_address())
            {
                let mut instructions = entry.instructions(&frames, &bases);
                let is_fragment = std::iter::from_fn(|| instructions.next().ok()?)
                    .take_while(|step| !matches!(step, CallFrameInstruction::AdvanceLoc { .. }))
                    .any(|step| moves_frame(&step));
                let landing_pads = match entry.lsda() {
                    Some(Pointer::Direct(address)) => Some(address),
                    _ => None,
                };
                table.push(UnwindEntry {
                    offsets: start..start.saturating_add(entry.len()),
                    is_fragment,
                    landing_pads,
                });
            }
        }
        table.sort_by_key(|entry| entry.offsets.start);
        Self(table)
    }

    /// The entry that covers `offset`, or else the offsets between its two neighbours.
    pub fn find(&self, offset: u64) -> Result<&UnwindEntry, Range<u64>> {
        let (before, after) =
            self.0.split_at(self.0.partition_point(|entry| entry.offsets.start <= offset));
        before.last().filter(|entry| entry.offsets.contains(&offset)).ok_or_else(|| {
            before.last().map_or(0, |entry| entry.offsets.end)
                ..after.first().map_or(u64::MAX, |entry| entry.offsets.start)
        })
    }
}

fn moves_frame(step: &CallFrameInstruction<usize>) -> bool {
    use CallFrameInstruction::{DefCfa, DefCfaOffset, DefCfaRegister};
    matches!(step, DefCfa { .. } | DefCfaOffset { .. } | DefCfaRegister { .. })
}

impl UnwindEntry {
    /// The file offsets of the calls whose exceptions land at `pad`, by the Itanium C++ ABI's table.
    pub fn calls_landing_at(&self, elf: &ElfFile, pad: u64) -> Option<Vec<Range<u64>>> {
        let mut table = Bytes::new(elf.bytes_at(self.landing_pads?)?, LittleEndian);
        // A base for the pads other than the function's start is rare, and not followed.
        if table.read_u8().ok()? != gimli::DW_EH_PE_omit.0 {
            return None;
        }
        if table.read_u8().ok()? != gimli::DW_EH_PE_omit.0 {
            let _type_table = table.read_uleb128().ok()?;
        }
        let encoding = gimli::DwEhPe(table.read_u8().ok()?);
        let length = table.read_uleb128().ok()?;
        let mut rows = table.split(length.try_into().ok()?).ok()?;

        let mut calls = Vec::new();
        while !rows.is_empty() {
            let mut number = || match encoding {
                gimli::DW_EH_PE_uleb128 => rows.read_uleb128().ok(),
                gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => {
                    rows.read_u32().ok().map(u64::from)
                }
                _ => None,
            };
            let (start, size, landing) = (number()?, number()?, number()?);
            let _action = rows.read_uleb128().ok()?;
            if landing != 0 && self.offsets.start.checked_add(landing)? == pad {
                let start = self.offsets.start.checked_add(start)?;
                calls.push(start..start.checked_add(size)?);
            }
        }
        Some(calls)
    }
}
