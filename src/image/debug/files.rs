//! Finds the files that hold a binary's debug information, where gdb would look.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{DwAt, DwForm, Dwarf, Reader, SectionId};

use super::debuginfod;
use super::sections::{self, Bytes, text};
use crate::image::ElfFile;
use crate::image::search::{SearchPaths, build_id_link, hex};
use crate::recording::{Cursor, stable_hash, under};

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// A file, with its path on the recording machine.
type Found = (PathBuf, ElfFile);

#[derive(Clone)]
pub struct DebugFiles {
    /// The binary's path on the recording machine.
    path: PathBuf,
    /// Directories that may stand for that machine's `/`.
    roots: Vec<PathBuf>,
    caches: Vec<PathBuf>,
}

pub fn has_dwarf(elf: &ElfFile) -> bool {
    [".debug_info", ".zdebug_info"]
        .iter()
        .any(|name| elf.section(name).is_some_and(|section| !section.bytes.is_empty()))
}

impl DebugFiles {
    pub fn new(path: &Path, paths: &SearchPaths) -> Self {
        let roots = paths.symfs.iter().cloned().chain(["/".into()]).collect();
        Self { path: path.to_owned(), roots, caches: paths.build_id_dirs.clone() }
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    fn first(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
        is_right: impl Fn(&ElfFile) -> bool,
    ) -> Option<Found> {
        paths.into_iter().find_map(|path| {
            // On this machine, a `..` after a symbolic link leads elsewhere than in a symfs.
            let here = path.is_absolute().then(|| path.clone());
            let mut places = self.roots.iter().map(|root| under(root, &path)).chain(here);
            let file = places.find_map(|place| ElfFile::open(&place).ok().filter(&is_right))?;
            Some((path, file))
        })
    }

    fn by_build_id(id: &[u8]) -> PathBuf {
        build_id_link(Path::new(SYSTEM_DIRECTORY), id).with_extension("debug")
    }

    /// The file that `binary` was stripped into, found by build id or by `.gnu_debuglink`.
    pub fn separate(&self, binary: &ElfFile) -> Option<Found> {
        self.find_separate(binary, |file| has_dwarf(file) || file.has_symbol_table())
    }

    /// The path of a file that would be [`Self::separate`], if it were whole.
    pub fn cut_separate(&self, binary: &ElfFile) -> Option<PathBuf> {
        self.find_separate(binary, ElfFile::lacks_its_sections).map(|(path, _)| path)
    }

    fn find_separate(&self, binary: &ElfFile, is_wanted: fn(&ElfFile) -> bool) -> Option<Found> {
        let link = binary.section(".gnu_debuglink").map(|section| section.bytes);
        let name = link
            .and_then(|link| Path::new(OsStr::from_bytes(Cursor(link).until_nul())).file_name());
        let here = self.directory();
        let folders =
            [here.to_owned(), here.join(".debug"), under(Path::new(SYSTEM_DIRECTORY), here)];
        let linked =
            name.into_iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        let is_right = |file: &ElfFile| {
            let is_same_build = match binary.build_id() {
                Some(id) => file.build_id() == Some(id),
                None => link.and_then(<[u8]>::last_chunk) == Some(&checksum(file).to_le_bytes()),
            };
            is_same_build && is_wanted(file)
        };
        let cached = || {
            let id = binary.build_id()?;
            let open = |cache: &PathBuf| {
                ElfFile::open(&build_id_link(cache, id).join("debug")).ok().filter(is_right)
            };
            Some((Self::by_build_id(id), self.caches.iter().find_map(open)?))
        };
        self.first(binary.build_id().map(Self::by_build_id).into_iter().chain(linked), is_right)
            .or_else(cached)
    }

    /// The separate file from debuginfod, or from its cache.
    pub fn download(binary: &ElfFile) -> Result<Option<ElfFile>, String> {
        let Some(id) = binary.build_id() else { return Ok(None) };
        debuginfod::fetch(&hex(id), |file| file.build_id() == Some(id))
    }

    /// The DWARF in `holder`, joined to its supplement.
    pub(super) fn dwarf(&self, holder: &ElfFile) -> Result<Dwarf<Bytes>, String> {
        let mut dwarf = sections::dwarf(holder, |id| Some(id.name()))?;
        if let Some((_, shared)) = self.supplement(holder) {
            dwarf.set_sup(sections::dwarf(&shared, |id| Some(id.name()))?);
        }
        Ok(dwarf)
    }

    /// The file of what several debug files have in common, as `dwz` makes it.
    fn supplement(&self, debug_file: &ElfFile) -> Option<Found> {
        let link = debug_file.section(".gnu_debugaltlink")?.bytes;
        let path = Cursor(link).until_nul();
        let id = link.get(path.len() + 1..)?;
        let is_right = |file: &ElfFile| file.build_id() == Some(id);
        self.first(
            [Self::by_build_id(id), self.directory().join(OsStr::from_bytes(path))],
            is_right,
        )
        .or_else(|| Some((Self::by_build_id(id), debuginfod::cached(&hex(id), is_right)?)))
    }

    /// All the split units in one file.
    pub(super) fn package(&self) -> Option<Found> {
        let mut path = self.path.clone().into_os_string();
        path.push(".dwp");
        self.first([path.into()], |_| true)
    }

    /// Where the compiler wrote it, or else beside the binary.
    pub(super) fn split_unit(&self, path: &Path) -> Option<Found> {
        self.first([self.directory().join(path), self.directory().join(path.file_name()?)], |_| {
            true
        })
    }

    /// All that this machine has for `binary`, for a recording to keep.
    pub fn all(&self, binary: &ElfFile) -> Vec<Found> {
        let separate = (!has_dwarf(binary)).then(|| self.separate(binary)).flatten();
        let mut found = self.companions(separate.as_ref().map_or(binary, |(_, file)| file));
        found.extend(separate);
        found
    }

    /// Changes when a debug file of `binary` appears, changes or goes. It downloads nothing.
    pub fn fingerprint(&self, binary: &ElfFile) -> u64 {
        let is_complete = has_dwarf(binary) && binary.has_symbol_table();
        let downloaded = || {
            let id = binary.build_id()?;
            debuginfod::cached(&hex(id), |file| file.build_id() == Some(id))
        };
        let find = || self.separate(binary).map(|(_, file)| file).or_else(downloaded);
        let separate = (!is_complete).then(find).flatten();
        let servers = (!is_complete && separate.is_none()).then(debuginfod::servers);
        let holder = separate.as_ref().filter(|_| !has_dwarf(binary)).unwrap_or(binary);
        let companions = self.companions(holder);
        let versions: Vec<_> = companions.iter().map(|(_, file)| file.version()).collect();
        stable_hash((separate.as_ref().map(ElfFile::version), servers, versions))
    }

    /// The files that the DWARF in `holder` refers to.
    fn companions(&self, holder: &ElfFile) -> Vec<Found> {
        let mut found: Vec<Found> = self.supplement(holder).into_iter().collect();
        match self.package() {
            Some(package) => found.push(package),
            None => {
                found.extend(split_units(holder).iter().filter_map(|path| self.split_unit(path)))
            }
        }
        found
    }
}

fn checksum(file: &ElfFile) -> u32 {
    let mut sum = flate2::Crc::new();
    sum.update(file.bytes());
    sum.sum()
}

/// Looks only at the abbreviations, since the units themselves can take seconds to unpack.
fn may_have_split_units(elf: &ElfFile) -> bool {
    let scan = |mut table: Bytes| loop {
        // Each unit's list ends in a zero. An entry has a tag, a flag, and pairs up to two zeros.
        if table.read_uleb128()? == 0 {
            continue;
        }
        let _tag_and_flag = (table.read_uleb128()?, table.read_u8()?);
        loop {
            match (DwAt(table.read_uleb128_u16()?), DwForm(table.read_uleb128_u16()?)) {
                (gimli::DW_AT_null, _) => break,
                (gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name, _) => {
                    return gimli::Result::Ok(());
                }
                (_, gimli::DW_FORM_implicit_const) => _ = table.read_sleb128()?,
                _ => {}
            }
        }
    };
    // Split units cannot do without this section, and most other builds have none.
    let has_addresses =
        elf.section(".debug_addr").is_some() || elf.section(".zdebug_addr").is_some();
    let abbreviations = || sections::read(elf, SectionId::DebugAbbrev, Some(".debug_abbrev"));
    has_addresses && abbreviations().is_ok_and(|table| scan(table).is_ok())
}

fn split_units(elf: &ElfFile) -> Vec<PathBuf> {
    let is_split = may_have_split_units(elf);
    let Some(Ok(dwarf)) = is_split.then(|| sections::dwarf(elf, |id| Some(id.name()))) else {
        return Vec::new();
    };
    let mut headers = dwarf.units();
    let units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok());
    let path = |unit: gimli::Unit<_>| {
        let name = dwarf.attr_string(&unit, unit.dwo_name().ok()??).ok()?;
        Some(Path::new(&text(unit.comp_dir.as_ref())).join(text(Some(&name))))
    };
    units.filter_map(path).collect()
}
