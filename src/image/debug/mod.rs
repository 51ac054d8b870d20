//! DWARF: source lines and inlined functions, wherever the debug information is kept.

mod debuginfod;
#[cfg(feature = "debuginfod")]
mod download;
pub mod files;
#[cfg(recorder)]
pub mod lines;
mod sections;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use addr2line::{Context, Frame, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{AttributeValue, Dwarf, DwarfPackage, UnitOffset, UnitRef};

pub use self::debuginfod::fetch_source;
use self::files::DebugFiles;
pub use self::sections::embedded_symbols;
use self::sections::{Bytes, file_path, text};
use super::demangle::demangle;
use super::elf::ElfFile;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// One copy of a function inside another.
pub struct Inlined<'a> {
    frame: &'a Frame<'a, Bytes>,
    caller: &'a Frame<'a, Bytes>,
}

impl Inlined<'_> {
    /// Tells it from the other copies in the same function.
    pub fn key(&self) -> usize {
        self.frame.dw_die_offset.map_or(0, |offset| offset.0)
    }

    pub fn name(&self) -> String {
        let name = self.frame.function.as_ref().and_then(|function| function.raw_name().ok());
        name.map_or_else(|| "[inlined]".into(), |name| demangle(name.as_bytes()))
    }

    /// Whether its source is a header of the C or C++ library. Some of those have no namespace here.
    pub fn is_from_system_header(&self) -> bool {
        let file = self.frame.location.as_ref().and_then(|location| location.file);
        file.is_some_and(|file| {
            file.contains("/include/c++/")
                || file.contains("/include/bits/")
                || file.contains("-gnu/bits/")
        })
    }

    pub fn call_site(&self) -> Option<SourceLine> {
        line_of(self.caller)
    }
}

fn line_of(frame: &Frame<Bytes>) -> Option<SourceLine> {
    let location = frame.location.as_ref()?;
    Some(SourceLine { file: location.file?.into(), line: location.line? })
}

fn name_of_original(unit: UnitRef<Bytes>, copy: UnitOffset) -> Option<String> {
    let name = |unit: UnitRef<Bytes>, original| {
        let name = unit.entry(original).ok()?.attr_value(gimli::DW_AT_name)?;
        Some(text(unit.attr_string(name).ok().as_ref()))
    };
    match unit.entry(copy).ok()?.attr_value(gimli::DW_AT_abstract_origin)? {
        AttributeValue::UnitRef(original) => name(unit, original),
        AttributeValue::DebugInfoRef(place) => {
            let mut headers = unit.dwarf.units();
            let (original, header) = std::iter::from_fn(|| headers.next().ok()?)
                .find_map(|header| Some((place.to_unit_offset(&header)?, header)))?;
            name(unit.dwarf.unit(header).ok()?.unit_ref(unit.dwarf), original)
        }
        _ => None,
    }
}

pub struct DebugInfo {
    /// It parses as it is asked, and so cannot be shared.
    context: Mutex<Context<Bytes>>,
    files: DebugFiles,
    package: Option<DwarfPackage<Bytes>>,
    /// The first thing that went wrong in a look-up.
    problem: Mutex<Option<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl DebugInfo {
    /// `elf` is the file that holds the DWARF.
    pub fn load(elf: &ElfFile, files: DebugFiles) -> Result<Self, String> {
        let dwarf = files.dwarf(elf)?;
        let package =
            files.package().map(|(_, package)| sections::package(&package)).transpose()?;
        let context = Context::from_dwarf(dwarf).map_err(|error| error.to_string())?;
        Ok(Self { context: Mutex::new(context), files, package, problem: Mutex::default() })
    }

    pub fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }

    fn or_note<T>(&self, result: Result<T, impl ToString>) -> Option<T> {
        result
            .inspect_err(|problem| _ = lock(&self.problem).get_or_insert(problem.to_string()))
            .ok()
    }

    /// Gives `read` the frames at a linked address, innermost first.
    fn with_frames<T>(&self, address: u64, read: impl FnOnce(&[Frame<Bytes>]) -> T) -> T {
        let context = lock(&self.context);
        let mut lookup = context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break self.or_note(found),
                LookupResult::Load { load, continuation } => {
                    lookup =
                        continuation.resume(self.or_note(self.load_split(&load)).map(Arc::new));
                }
            }
        };
        read(&std::iter::from_fn(|| self.or_note(found.as_mut()?.next())?).collect::<Vec<_>>())
    }

    fn load_split(&self, load: &SplitDwarfLoad<Bytes>) -> Result<Dwarf<Bytes>, String> {
        let packaged =
            self.package.as_ref().map(|package| package.find_cu(load.dwo_id, &load.parent));
        if let Some(unit) = packaged
            .transpose()
            .map_err(|error| format!("its .dwp file is damaged ({error})"))?
            .flatten()
        {
            return Ok(unit);
        }
        let path = Path::new(&text(load.comp_dir.as_ref())).join(text(load.path.as_ref()));
        let (_, file) = self
            .files
            .split_unit(&path)
            .ok_or_else(|| format!("{} was not found", path.display()))?;
        let mut dwarf = sections::dwarf(&file, gimli::SectionId::dwo_name)?;
        dwarf.make_dwo(&load.parent);
        let unit = dwarf.units().next().ok().flatten().and_then(|header| dwarf.unit(header).ok());
        if unit.is_none_or(|unit| unit.dwo_id != Some(load.dwo_id)) {
            return Err(format!("{} is from another build", path.display()));
        }
        Ok(dwarf)
    }

    /// The line that the instruction was compiled from.
    pub fn line(&self, address: u64) -> Option<SourceLine> {
        self.with_frames(address, |frames| line_of(frames.first()?))
    }

    /// The line in the instruction's own function, even if it was inlined there.
    pub fn outer_line(&self, address: u64) -> Option<SourceLine> {
        self.with_frames(address, |frames| line_of(frames.last()?))
    }

    /// The MD5 sum that the unit around `address` has for one of its files.
    pub fn checksum(&self, address: u64, file: &str) -> Option<[u8; 16]> {
        let context = lock(&self.context);
        let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
        let header = unit.line_program.as_ref()?.header();
        let mut entries = header.file_names().iter().filter(|_| header.file_has_md5());
        let is_it =
            |entry: &&_| file_path(unit, header, entry).is_ok_and(|path| path == Path::new(file));
        entries.find(is_it).map(|entry| *entry.md5()).filter(|sum| *sum != [0; 16])
    }

    /// The `DW_AT_name` of each function that [`Self::visit_inlined`] visits.
    pub fn bare_inlined_names(&self, address: u64) -> Vec<Option<String>> {
        let mut copies = Vec::new();
        self.visit_inlined(address, |inlined| copies.push(inlined.frame.dw_die_offset));
        let context = lock(&self.context);
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        copies.into_iter().map(|copy| name_of_original(unit?, copy?)).collect()
    }

    /// Visits the inlined functions that the instruction is in, outermost first.
    pub fn visit_inlined(&self, address: u64, mut visit: impl FnMut(Inlined)) {
        self.with_frames(address, |frames| {
            frames
                .windows(2)
                .rev()
                .for_each(|pair| visit(Inlined { frame: &pair[0], caller: &pair[1] }));
        });
    }
}
