//! Finds the code that a trigger or a filter names.

mod binary;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::location::{Location, Place};
use super::{Observer, procfs};
use crate::image::debug::lines::LineError;
use crate::image::{Downloads, ElfFunction, demangle, query};
use crate::recording::write::Mapping;
pub(super) use binary::Binary;

/// The function in our C header, and the one that programs written for magic-trace have.
const MARKERS: [&str; 2] = ["ptrace_rs_trigger", "magic_trace_stop_indicator"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum LookupError {
    #[error(
        "no function `{name}` in {searched}\n{}\
         A function that was inlined everywhere has no symbol: mark it noinline, or use FILE:LINE. \
         If it is loaded or run later, say where it is: `{name}@PATH`.",
        suggest(similar)
    )]
    UnknownFunction { name: String, searched: String, similar: Vec<String> },
    #[error(
        "{searched} has neither ptrace_rs_trigger nor magic_trace_stop_indicator\n\
         Include ptrace_rs.h and call ptrace_rs_trigger, or name another function."
    )]
    NoMarker { searched: String },
    #[error(
        "`{0}` is an indirect function: it only picks an implementation when the program loads\n\
         Name the implementation, or a function that calls it."
    )]
    IndirectFunction(String),
    #[error(
        "there is no code at {address:#x} in {searched}\n\
         Give an address as `nm` prints it, or as /proc/PID/maps places it."
    )]
    NoCodeAt { address: u64, searched: String },
    #[error("cannot find {place} in {searched}: {reason}")]
    Line { place: String, searched: String, reason: LineError },
    #[error(
        "cannot read {path}: {error}\n\
         After the @, give the path of an ELF file, or the name of a library that is loaded."
    )]
    Binary { path: PathBuf, error: io::Error },
    #[error(
        "there is no program in which to look for `{0}`\n\
         Add -p PID or a command (not a kernel thread), or say where it is: `{0}@PATH`."
    )]
    NoProgram(String),
    #[error("`{0}` {1}\nUse mangled names (see `nm`), or filter by the whole file: `@PATH`.")]
    NoRange(String, &'static str),
    #[error("no function was picked: {0}")]
    NotPicked(String),
}

impl LookupError {
    /// Whether a library that is not loaded yet might have what was not found.
    pub fn may_be_in_library(&self) -> bool {
        !matches!(self, Self::IndirectFunction(_) | Self::NotPicked(_) | Self::NoRange(..))
    }
}

fn suggest(similar: &[String]) -> String {
    let lines: String = similar.iter().map(|name| format!("    {name}\n")).collect();
    if similar.is_empty() { lines } else { format!("Did you mean:\n{lines}") }
}

/// One instruction or function.
#[derive(Clone)]
pub(super) struct Site {
    pub name: String,
    /// `None` for code with no file, whose `offset` is then its address.
    pub binary: Option<Rc<Binary>>,
    pub offset: u64,
    pub size: u64,
}

impl Site {
    pub fn address_in(&self, mapping: &Mapping) -> Option<u64> {
        match &self.binary {
            Some(binary) => {
                mapping.address_of(self.offset).filter(|_| binary.is_mapped_by(mapping))
            }
            None => mapping.contains(self.offset).then_some(self.offset),
        }
    }

    pub fn is_in_same_file(&self, other: &Self) -> bool {
        match (&self.binary, &other.binary) {
            (Some(own), Some(other)) => own.is_same_file(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }

    pub fn is_same_place(&self, other: &Self) -> bool {
        self.offset == other.offset && self.is_in_same_file(other)
    }
}

/// The files of the processes being traced, as they are mapped now.
pub(super) struct Search {
    pids: Vec<u32>,
    /// For each process, in the order in which its files are tried.
    binaries: Vec<Vec<Rc<Binary>>>,
    /// The libraries are not loaded yet. A failure will be retried, so it need not be helpful.
    is_before_libraries: bool,
}

impl Search {
    pub fn new(pids: &[u32], is_before_libraries: bool) -> Self {
        let binaries = pids.iter().map(|&pid| Binary::of_process(pid, is_before_libraries));
        Self { pids: pids.to_vec(), binaries: binaries.collect(), is_before_libraries }
    }

    /// The file after an `@`: a path, or the start of a loaded file's name, such as `libc`.
    pub fn named_binary(&self, name: &Path) -> Result<Rc<Binary>, LookupError> {
        let is_named = |binary: &&Rc<Binary>| {
            let file_name = binary.path.file_name().unwrap_or_default().as_encoded_bytes();
            let rest = file_name.strip_prefix(name.as_os_str().as_encoded_bytes());
            binary.path == name || matches!(rest, Some([] | [b'.' | b'-', ..]))
        };
        match self.binaries.iter().flatten().find(is_named) {
            Some(binary) => Ok(binary.clone()),
            None => Binary::open(name)
                .map_err(|error| LookupError::Binary { path: name.to_owned(), error }),
        }
    }

    fn lists_for(&self, location: &Location) -> Result<Vec<Vec<Rc<Binary>>>, LookupError> {
        match &location.binary {
            Some(name) => Ok(vec![vec![self.named_binary(name)?]]),
            None if self.binaries.iter().all(Vec::is_empty) => {
                Err(LookupError::NoProgram(location.place.to_string()))
            }
            None => Ok(self.binaries.iter().filter(|list| !list.is_empty()).cloned().collect()),
        }
    }

    /// Replaces `?` by the user's choice among the program's functions.
    pub fn ask_if_needed(
        &self,
        location: &mut Location,
        observer: &mut dyn Observer,
    ) -> Result<(), LookupError> {
        if !location.asks_the_user() {
            return Ok(());
        }
        let lists = self.lists_for(location)?;
        let functions = lists.iter().flat_map(|list| list[0].code.functions(Downloads::Allowed));
        let mut functions: Vec<_> = functions.map(|f| (demangle(f.name), f.name)).collect();
        functions.sort_unstable();
        functions.dedup();
        if functions.is_empty() {
            return Err(LookupError::NotPicked("the program has no symbols".to_owned()));
        }
        let (names, symbols): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
        let chosen = observer.pick_function(&names).map_err(LookupError::NotPicked)?;
        location.place = Place::Function(String::from_utf8_lossy(symbols[chosen]).into_owned());
        Ok(())
    }

    /// In each process, every match in the first file that has any. Never empty.
    pub fn find(&self, location: &Location) -> Result<Vec<Site>, LookupError> {
        // debuginfod comes last, so that a name which this machine knows never waits for it.
        match self.find_with(location, Downloads::Forbidden) {
            Err(error) if error.may_be_in_library() && !self.is_before_libraries => {
                self.find_with(location, Downloads::Allowed)
            }
            found => found,
        }
    }

    fn find_with(
        &self,
        location: &Location,
        downloads: Downloads,
    ) -> Result<Vec<Site>, LookupError> {
        let lists = self.lists_for(location)?;
        let mut sites: Vec<Site> = Vec::new();
        let mut line_error = None;
        for list in &lists {
            let mut found = Vec::new();
            for (index, binary) in list.iter().enumerate() {
                found = match &location.place {
                    Place::Function(name) => functions_named(&[name], binary, downloads)?,
                    Place::Marker => functions_named(&MARKERS, binary, downloads)?,
                    Place::Address(address) if index == 0 => {
                        linked_site(&location.place.to_string(), binary, *address, 0)
                            .into_iter()
                            .collect()
                    }
                    Place::Line(file, line) => sites_of_line(file, *line, binary, downloads)
                        .unwrap_or_else(|error| {
                            line_error = line_error.take().max(Some(error));
                            Vec::new()
                        }),
                    Place::Address(_) | Place::Pick => Vec::new(),
                };
                if !found.is_empty() {
                    break;
                }
            }
            found.retain(|site| !sites.iter().any(|known| known.is_same_place(site)));
            sites.extend(found);
        }
        if let (Place::Address(address), None, true) =
            (&location.place, &location.binary, sites.is_empty())
        {
            sites.extend(self.pids.iter().find_map(|&pid| runtime_site(pid, *address)));
        }
        if sites.is_empty() {
            return Err(self.explain_failure(&location.place, &lists, line_error, downloads));
        }
        Ok(sites)
    }

    fn explain_failure(
        &self,
        place: &Place,
        lists: &[Vec<Rc<Binary>>],
        line_error: Option<LineError>,
        downloads: Downloads,
    ) -> LookupError {
        let programs: Vec<_> = lists.iter().map(|list| list[0].path.to_string_lossy()).collect();
        let libraries =
            if lists.iter().any(|list| list.len() > 1) { " or its libraries" } else { "" };
        let searched = programs.join(", ") + libraries;
        match (place, line_error) {
            (_, Some(reason)) => LookupError::Line { place: place.to_string(), searched, reason },
            (&Place::Address(address), _) => LookupError::NoCodeAt { address, searched },
            (Place::Marker, _) => LookupError::NoMarker { searched },
            _ => {
                let name = place.to_string();
                // Suggestions are slow to find, and wasted on a search that will be repeated.
                let is_final = downloads == Downloads::Allowed;
                let binaries = lists.iter().flatten().filter(|_| is_final);
                let functions = binaries.flat_map(|binary| binary.code.functions(downloads));
                let similar = query::similar(&name, functions.map(|f| demangle(f.name)));
                LookupError::UnknownFunction { name, searched, similar }
            }
        }
    }
}

fn linked_site(name: &str, binary: &Rc<Binary>, address: u64, size: u64) -> Option<Site> {
    let offset = binary.code_offset(address)?;
    Some(Site { name: name.to_owned(), binary: Some(binary.clone()), offset, size })
}

fn runtime_site(pid: u32, address: u64) -> Option<Site> {
    let mappings = procfs::executable_mappings(pid);
    let mapping = mappings.iter().find(|mapping| mapping.contains(address))?;
    let binary = Binary::of_mapping(pid, mapping);
    let in_file = address - mapping.start + mapping.file_offset;
    let offset = if binary.is_some() { in_file } else { address };
    Some(Site { name: format!("{address:#x}"), binary, offset, size: 0 })
}

fn functions_named(
    names: &[&str],
    binary: &Rc<Binary>,
    downloads: Downloads,
) -> Result<Vec<Site>, LookupError> {
    let found = names.iter().flat_map(|name| binary.code.functions_named(name, downloads));
    let (indirect, direct): (Vec<_>, Vec<_>) = found.partition(|function| function.is_indirect);
    // A direct twin of an indirect function is an old version that new programs never call.
    if let Some(function) = indirect.first() {
        return Err(LookupError::IndirectFunction(demangle(function.name)));
    }
    let site = |f: &ElfFunction<'_>| linked_site(&demangle(f.name), binary, f.address, f.size);
    Ok(direct.iter().filter_map(site).collect())
}

fn sites_of_line(
    file: &Path,
    line: u64,
    binary: &Rc<Binary>,
    downloads: Downloads,
) -> Result<Vec<Site>, LineError> {
    let addresses = binary.code.starts_of_line(file, line, downloads)?;
    let name = format!("{}:{line}", file.display());
    Ok(addresses.iter().filter_map(|&address| linked_site(&name, binary, address, 0)).collect())
}
