//! What `.eh_frame` says: where functions start, where exceptions land, and what frames do with rbx.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset,
    EndianSlice, LittleEndian, Reader, RegisterRule, UnwindContext, UnwindSection, X86_64,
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

/// What a frame does with rbx at one instruction. The dynamic linker's lazy binder aligns its stack,
/// and finds its frame by that register.
#[derive(Clone, Copy, Default)]
pub struct RbxRule {
    /// The canonical frame address is rbx plus this.
    pub frame_offset: Option<i64>,
    /// The caller's rbx is at that address plus this.
    pub saved_at: Option<i64>,
}

/// The entries in order. Each is parsed when it is first needed, since a trace runs few of them.
pub struct UnwindTable(Vec<Slot>);

struct Slot {
    /// The file offset of the entry's code.
    start: u64,
    entry_offset: EhFrameOffset,
    parsed: OnceLock<Box<UnwindEntry>>,
}

/// The `.eh_frame` section, with the address that its pointers are relative to.
fn frames(elf: &ElfFile) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses)> {
    let section = elf.section(".eh_frame")?;
    let mut frames = EhFrame::new(section.bytes, LittleEndian);
    frames.set_address_size(address_size(elf));
    Some((frames, BaseAddresses::default().set_eh_frame(section.address)))
}

fn address_size(elf: &ElfFile) -> u8 {
    if elf.is_64_bit() { 8 } else { 4 }
}

/// Each entry's linked address and its offset in `.eh_frame`, from the linker's index of them.
fn list_from_index(elf: &ElfFile) -> Option<Vec<(u64, usize)>> {
    let (index, frames) = (elf.section(".eh_frame_hdr")?, elf.section(".eh_frame")?);
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.address);
    let header =
        EhFrameHdr::new(index.bytes, LittleEndian).parse(&bases, address_size(elf)).ok()?;
    let table = header.table()?;
    let (mut rows, mut list) = (table.iter(&bases), Vec::new());
    while let Some((code, entry)) = rows.next().ok()? {
        let offset = entry.direct().ok()?.checked_sub(frames.address)?;
        list.push((code.direct().ok()?, offset as usize));
    }
    Some(list)
}

/// The same for a file without an index, such as a static program. It stops at any damage.
fn list_by_scanning(elf: &ElfFile) -> Option<Vec<(u64, usize)>> {
    let (frames, bases) = frames(elf)?;
    let (mut entries, mut list) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
        {
            list.push((entry.initial_address(), entry.offset()));
        }
    }
    Some(list)
}

impl Slot {
    /// A damaged entry covers nothing.
    fn entry(&self, elf: &ElfFile) -> &UnwindEntry {
        let empty =
            UnwindEntry { offsets: self.start..self.start, is_fragment: false, landing_pads: None };
        self.parsed.get_or_init(|| Box::new(self.parse(elf).unwrap_or(empty)))
    }

    fn parse(&self, elf: &ElfFile) -> Option<UnwindEntry> {
        let (frames, bases) = frames(elf)?;
        let entry =
            frames.fde_from_offset(&bases, self.entry_offset, EhFrame::cie_from_offset).ok()?;
        let mut instructions = entry.instructions(&frames, &bases);
        let is_fragment = std::iter::from_fn(|| instructions.next().ok()?)
            .take_while(|step| !matches!(step, CallFrameInstruction::AdvanceLoc { .. }))
            .any(|step| moves_frame(&step));
        Some(UnwindEntry {
            offsets: self.start..self.start.saturating_add(entry.len()),
            is_fragment,
            landing_pads: entry.lsda().and_then(|pointer| pointer.direct().ok()),
        })
    }
}

impl UnwindTable {
    pub fn read(elf: &ElfFile) -> Self {
        let list = list_from_index(elf).or_else(|| list_by_scanning(elf)).unwrap_or_default();
        let mut slots = Vec::with_capacity(list.len());
        slots.extend(list.into_iter().filter_map(|(address, offset)| {
            let start = elf.file_offset(address)?;
            Some(Slot { start, entry_offset: EhFrameOffset(offset), parsed: OnceLock::new() })
        }));
        slots.sort_by_key(|slot| (slot.start, slot.entry_offset.0));
        Self(slots)
    }

    pub fn rbx_rule(&self, elf: &ElfFile, offset: u64) -> Option<RbxRule> {
        let (frames, bases) = frames(elf)?;
        let slot = self.0[..self.0.partition_point(|slot| slot.start <= offset)].last()?;
        let entry =
            frames.fde_from_offset(&bases, slot.entry_offset, EhFrame::cie_from_offset).ok()?;
        let (mut context, address) = (Box::new(UnwindContext::new()), elf.address(offset)?);
        let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;
        Some(RbxRule {
            frame_offset: match *row.cfa() {
                CfaRule::RegisterAndOffset { register: X86_64::RBX, offset } => Some(offset),
                _ => None,
            },
            saved_at: match row.register(X86_64::RBX) {
                Some(RegisterRule::Offset(offset)) => Some(offset),
                _ => None,
            },
        })
    }

    /// The entry that covers `offset`, or else the offsets between its two neighbours.
    pub fn find(&self, elf: &ElfFile, offset: u64) -> Result<&UnwindEntry, Range<u64>> {
        let (before, after) = self.0.split_at(self.0.partition_point(|slot| slot.start <= offset));
        let last = before.last().map(|slot| slot.entry(elf));
        last.filter(|entry| entry.offsets.contains(&offset)).ok_or_else(|| {
            last.map_or(0, |entry| entry.offsets.end)
                ..after.first().map_or(u64::MAX, |slot| slot.start)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_lists_what_a_scan_finds() {
        let elf = ElfFile::open(&std::env::current_exe().unwrap()).unwrap();
        let [indexed, scanned] = [list_from_index, list_by_scanning].map(|list| {
            let mut list = list(&elf).unwrap();
            list.retain(|&(address, _)| elf.file_offset(address).is_some());
            list.sort_unstable();
            list
        });
        assert!(indexed.len() > 1000 && indexed == scanned);
    }
}
