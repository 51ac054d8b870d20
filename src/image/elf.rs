//! A memory-mapped ELF file: its identity, its layout and its function symbols.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::shared::Shared;
use crate::recording::{Cursor, FileVersion, map_with_version};

/// A `PT_LOAD` segment's bytes in the file.
#[derive(Clone)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_code: bool,
}

pub struct Section<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub entry_size: u64,
}

pub struct ElfFunction<'a> {
    /// As linked.
    pub address: u64,
    /// Zero for most labels in assembly code.
    pub size: u64,
    /// The rest of the string table, from its name on. Reading every name of a large program would
    /// take longer than all else, so that is left to [`Self::name`].
    pub(super) name_onwards: &'a [u8],
    pub is_local: bool,
    /// An IFUNC, which only chooses at load time which other function is called.
    pub is_indirect: bool,
}

impl<'a> ElfFunction<'a> {
    pub fn name(&self) -> &'a [u8] {
        Cursor(self.name_onwards).until_nul()
    }
}

pub struct ElfFile {
    file: Arc<Mmap>,
    version: FileVersion,
    is_64_bit: bool,
    segments: Vec<Segment>,
    build_id: Option<Vec<u8>>,
}

/// Calls a function that is generic over the ELF class.
macro_rules! by_class {
    ($is_64_bit:expr, $function:ident($($argument:expr),*)) => {
        if $is_64_bit {
            $function::<elf::FileHeader64<LE>>($($argument),*)
        } else {
            $function::<elf::FileHeader32<LE>>($($argument),*)
        }
    };
}

impl ElfFile {
    /// Reads only the program headers, so the size of the file does not matter.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, version) = map_with_version(path)?;
        Ok(Self { version, ..Self::parse(file)? })
    }

    pub fn parse(file: Mmap) -> io::Result<Self> {
        let is_64_bit = file.get(4) == Some(&2);
        let (segments, build_id) = by_class!(is_64_bit, read_layout(&file))
            .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "not an x86 ELF file"))?;
        Ok(Self {
            file: Arc::new(file),
            version: FileVersion::default(),
            is_64_bit,
            segments,
            build_id,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    pub fn version(&self) -> FileVersion {
        self.version
    }

    pub fn share(&self) -> Shared {
        Shared::Mapped(self.file.clone())
    }

    /// False once it is stripped.
    pub fn has_symbol_table(&self) -> bool {
        self.section(".symtab").is_some()
    }

    /// Whether the file ends before its table of sections, which linkers put last.
    pub fn lacks_its_sections(&self) -> bool {
        by_class!(self.is_64_bit, end_of_section_table(&self.file)) > Some(self.file.len() as u64)
    }

    /// For a file that ran. A debug file may describe segments that it never had.
    pub fn is_cut_short(&self) -> bool {
        self.lacks_its_sections()
            || by_class!(self.is_64_bit, end_of_segments(&self.file)) > Some(self.file.len() as u64)
    }

    pub fn is_64_bit(&self) -> bool {
        self.is_64_bit
    }

    /// The file offset of the instruction that the program starts at.
    pub fn entry_point(&self) -> Option<u64> {
        self.file_offset(by_class!(self.is_64_bit, read_entry_point(&self.file))?)
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The bytes from a linked address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_at(address)?;
        let start = segment.offset + (address - segment.addresses.start);
        self.file.get(start as usize..(start + (segment.addresses.end - address)) as usize)
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.addresses.contains(&address))
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.segment_at(address).map(|segment| segment.offset + (address - segment.addresses.start))
    }

    /// The linked address of a file offset.
    pub fn address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let address =
                segment.addresses.start.checked_add(offset.checked_sub(segment.offset)?)?;
            segment.addresses.contains(&address).then_some(address)
        })
    }

    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        by_class!(self.is_64_bit, read_section(&self.file, name))
    }

    /// The functions and code labels in `.symtab` and `.dynsym`, aliases and repeats included.
    pub fn functions(&self) -> impl Iterator<Item = ElfFunction<'_>> {
        let mut functions = Vec::new();
        self.for_each_function(|function| functions.push(function));
        functions.into_iter()
    }

    /// As [`Self::functions`], without a list of them in memory.
    pub(super) fn for_each_function<'a>(&'a self, visit: impl FnMut(ElfFunction<'a>)) {
        by_class!(self.is_64_bit, read_functions(&self.file, visit));
    }

    /// The symbol whose address the dynamic linker stores at `slot`.
    pub fn import_at(&self, slot: u64) -> Option<&[u8]> {
        by_class!(self.is_64_bit, read_import(&self.file, slot))
    }
}

fn read_entry_point<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> Option<u64> {
    Some(Elf::parse(file).ok()?.e_entry(LE).into())
}

fn read_layout<Elf: FileHeader<Endian = LE>>(
    file: &[u8],
) -> object::Result<(Vec<Segment>, Option<Vec<u8>>)> {
    let header = Elf::parse(file)?;
    let (mut segments, mut build_id) = (Vec::new(), None);
    for segment in header.program_headers(header.endian()?, file)? {
        let (offset, size) = segment.file_range(LE);
        let (start, size): (u64, u64) =
            (segment.p_vaddr(LE).into(), size.min((file.len() as u64).saturating_sub(offset)));
        if segment.p_type(LE) == elf::PT_LOAD {
            let is_code = segment.p_flags(LE).contains(elf::PF_X);
            segments.push(Segment {
                addresses: start..start.saturating_add(size),
                offset,
                is_code,
            });
        } else if let Ok(Some(notes)) = segment.notes(LE, file) {
            build_id = build_id.or_else(|| find_build_id(notes));
        }
    }
    if build_id.is_none() {
        // Go's linker leaves this note outside the note segment.
        let sections = header.section_headers(LE, file).unwrap_or_default();
        build_id =
            sections.iter().find_map(|section| find_build_id(section.notes(LE, file).ok()??));
    }
    Ok((segments, build_id))
}

fn end_of_section_table<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> Option<u64> {
    let header = Elf::parse(file).ok()?;
    let start = Some(header.e_shoff(LE).into()).filter(|&start: &u64| start != 0)?;
    // With too many sections to count here, the first entry has their number.
    let size = u64::from(header.e_shnum(LE).max(1)) * u64::from(header.e_shentsize(LE));
    Some(start.saturating_add(size))
}

fn end_of_segments<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> Option<u64> {
    let segments = Elf::parse(file).ok()?.program_headers(LE, file).ok()?;
    let ranges = segments.iter().map(|segment| segment.file_range(LE));
    ranges.filter(|&(_, size)| size > 0).map(|(offset, size)| offset.saturating_add(size)).max()
}

fn find_build_id<Elf: FileHeader<Endian = LE>>(
    notes: object::read::elf::NoteIterator<Elf>,
) -> Option<Vec<u8>> {
    let mut notes = notes.map_while(Result::ok);
    let note = notes
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec())
}

fn read_section<'a, Elf: FileHeader<Endian = LE>>(
    file: &'a [u8],
    name: &str,
) -> Option<Section<'a>> {
    let sections = Elf::parse(file).ok()?.sections(LE, file).ok()?;
    let (_, section) = sections.section_by_name(LE, name.as_bytes())?;
    Some(Section {
        address: section.sh_addr(LE).into(),
        bytes: section.data(LE, file).ok()?,
        entry_size: section.sh_entsize(LE).into(),
    })
}

fn read_functions<'a, Elf: FileHeader<Endian = LE>>(
    file: &'a [u8],
    mut visit: impl FnMut(ElfFunction<'a>),
) -> Option<()> {
    let sections = Elf::parse(file).ok()?.sections(LE, file).ok()?;
    for table in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Ok(table) = sections.symbols(LE, file, table) else { continue };
        let names = sections.section(table.string_section()).and_then(|names| names.data(LE, file));
        let names = names.unwrap_or_default();
        // In a damaged table, the last name may have no end.
        let names = &names[..memchr::memrchr(0, names).unwrap_or(0)];
        let functions = table.enumerate().filter_map(|(index, symbol)| {
            if ![elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_NOTYPE].contains(&symbol.st_type()) {
                return None;
            }
            let section = sections.section(table.symbol_section(LE, symbol, index).ok()??).ok()?;
            let name = symbol.st_name(LE) as usize;
            let name_onwards = names.get(name..).filter(|rest| name != 0 && !rest.is_empty())?;
            section.sh_flags(LE).contains(elf::SHF_EXECINSTR).then(|| ElfFunction {
                address: symbol.st_value(LE).into(),
                size: symbol.st_size(LE).into(),
                name_onwards,
                is_local: symbol.st_bind() == elf::STB_LOCAL,
                is_indirect: symbol.st_type() == elf::STT_GNU_IFUNC,
            })
        });
        functions.for_each(&mut visit);
    }
    Some(())
}

fn read_import<Elf: FileHeader<Endian = LE>>(file: &[u8], slot: u64) -> Option<&[u8]> {
    use object::read::elf::Rela;
    let sections = Elf::parse(file).ok()?.sections(LE, file).ok()?;
    let symbols = sections.symbols(LE, file, elf::SHT_DYNSYM).ok()?;
    let mut relocations = sections
        .iter()
        // `.rela.plt` has nearly all the slots, and comes after the much longer `.rela.dyn`.
        .rev()
        .filter_map(|section| section.rela(LE, file).ok()?)
        .flat_map(|(list, _)| list);
    let index =
        relocations.find(|relocation| relocation.r_offset(LE).into() == slot)?.symbol(LE, false)?;
    symbols.symbol_name(LE, symbols.symbol(index).ok()?).ok()
}
