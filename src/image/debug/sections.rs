//! Debug sections as bytes, however they are compressed.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Dwarf, DwarfPackage, EndianReader, LittleEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};

use crate::image::ElfFile;
use crate::image::shared::Shared;

/// No section unpacks to more than this many times its size. It is also the most that zlib can do.
const MAX_RATIO: u64 = 1032;

pub type Bytes = EndianReader<LittleEndian, Shared>;

fn unpacked(bytes: Vec<u8>) -> Bytes {
    Bytes::new(Shared::Owned(Arc::new(bytes)), LittleEndian)
}

pub fn text(bytes: Option<&Bytes>) -> String {
    String::from_utf8_lossy(bytes.map_or(&[], Bytes::bytes)).into_owned()
}

/// The whole path of a file in a unit's line table.
pub fn file_path(
    unit: gimli::UnitRef<'_, Bytes>,
    header: &gimli::LineProgramHeader<Bytes>,
    entry: &gimli::FileEntry<Bytes>,
) -> gimli::Result<PathBuf> {
    let mut path = PathBuf::from(text(unit.comp_dir.as_ref()));
    // Directory 0 is the unit's own.
    if let Some(directory) = entry.directory(header).filter(|_| entry.directory_index() != 0) {
        path.push(text(Some(&unit.attr_string(directory)?)));
    }
    Ok(path.join(text(Some(&unit.attr_string(entry.path_name())?))))
}

/// A section that is absent, or of no use for lines and inlining, is empty.
pub fn read(elf: &ElfFile, id: SectionId, name: Option<&str>) -> Result<Bytes, String> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    // A package is cut up by its index, which counts on every section being there.
    let is_needed = name.is_some_and(|name| name.ends_with(".dwo"))
        || !matches!(
            id,
            DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes
        );
    let damaged = |error: &dyn std::error::Error| format!("{}: {error}", id.name());
    let object = object::File::parse(elf.bytes()).map_err(|error| damaged(&error))?;
    let find = |name: &str| {
        object
            .section_by_name(name)
            .or_else(|| object.section_by_name(&name.replacen('.', ".z", 1)))
    };
    let Some(section) = name.filter(|_| is_needed).and_then(find) else {
        return Ok(unpacked(Vec::new()));
    };
    let stored = section.compressed_data().map_err(|error| damaged(&error))?;
    let decoder: Box<dyn Read> = match stored.format {
        _ if stored.data.is_empty() => return Ok(unpacked(Vec::new())),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.data)),
        CompressionFormat::Zstandard => {
            Box::new(zstd::Decoder::with_buffer(stored.data).map_err(|error| damaged(&error))?)
        }
        _ => {
            let start = stored.data.as_ptr().addr() - elf.bytes().as_ptr().addr();
            return Ok(
                Bytes::new(elf.share(), LittleEndian).range(start..start + stored.data.len())
            );
        }
    };
    let mut bytes = Vec::new();
    let limit = stored.uncompressed_size.min(MAX_RATIO * stored.data.len() as u64);
    decoder.take(limit).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
    Ok(unpacked(bytes))
}

pub fn dwarf(
    elf: &ElfFile,
    name_of: fn(SectionId) -> Option<&'static str>,
) -> Result<Dwarf<Bytes>, String> {
    Dwarf::load(|id| read(elf, id, name_of(id)))
}

pub fn package(elf: &ElfFile) -> Result<DwarfPackage<Bytes>, String> {
    let section =
        |id: SectionId| Ok::<_, Box<dyn std::error::Error>>(read(elf, id, id.dwo_name())?);
    DwarfPackage::load(section, unpacked(Vec::new())).map_err(|error| error.to_string())
}

/// MiniDebugInfo: an xz-compressed ELF file that holds the symbols which `.dynsym` lacks.
pub fn embedded_symbols(elf: &ElfFile) -> io::Result<Option<ElfFile>> {
    let Some(section) = elf.section(".gnu_debugdata") else { return Ok(None) };
    let mut file =
        Limited { file: tempfile::tempfile()?, room: MAX_RATIO * section.bytes.len() as u64 };
    lzma_rs::xz_decompress(&mut &*section.bytes, &mut file).map_err(io::Error::other)?;
    ElfFile::parse(crate::recording::map_open_file(&file.file)?).map(Some)
}

struct Limited {
    file: std::fs::File,
    room: u64,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
