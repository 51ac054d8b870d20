//! Finds the code that a trigger or a filter names.

mod callers;
mod exits;
mod generated;
mod polled;
mod site;
mod target_file;

use std::path::Path;
use std::rc::Rc;

use super::code_query::{CodeName, CodeQuery};
use super::error::LookupError;
use super::{Observer, procfs};
use crate::image::debug::lines::LineError;
use crate::image::{Downloads, ElfFunction, demangle, query};
pub(super) use callers::Callers;
pub(super) use exits::{Callee, Exits, TailCall};
pub(super) use site::CodeSite;
pub(super) use target_file::TargetFile;

/// The function in our C header, and the one that programs written for magic-trace have.
const MARKERS: [&str; 2] = ["ptrace_rs_trigger", "magic_trace_stop_indicator"];

/// The files of the processes being traced, as they are mapped now.
pub(super) struct Search {
    pids: Vec<u32>,
    /// For each process, in the order in which its files are tried.
    binaries: Vec<Vec<Rc<TargetFile>>>,
    /// The libraries are not loaded yet, and a search that fails will be repeated once they are.
    is_before_libraries: bool,
}

impl Search {
    pub fn new(pids: &[u32], is_before_libraries: bool) -> Self {
        let binaries = pids.iter().map(|&pid| TargetFile::of_process(pid, is_before_libraries));
        Self { pids: pids.to_vec(), binaries: binaries.collect(), is_before_libraries }
    }

    /// The file after an `@`: a path, or the start of a loaded file's name, such as `libc`.
    pub fn named_binary(&self, name: &Path) -> Result<Rc<TargetFile>, LookupError> {
        let is_named = |binary: &&Rc<TargetFile>| {
            let file_name = binary.path.file_name().unwrap_or_default().as_encoded_bytes();
            let rest = file_name.strip_prefix(name.as_os_str().as_encoded_bytes());
            binary.path == name || matches!(rest, Some([] | [b'.' | b'-', ..]))
        };
        match self.binaries.iter().flatten().find(is_named) {
            Some(binary) => Ok(binary.clone()),
            None => TargetFile::open(name)
                .map_err(|error| LookupError::Binary { path: name.to_owned(), error }),
        }
    }

    fn lists_for(&self, query: &CodeQuery) -> Result<Vec<Vec<Rc<TargetFile>>>, LookupError> {
        match &query.binary {
            Some(name) => Ok(vec![vec![self.named_binary(name)?]]),
            None if self.binaries.iter().all(Vec::is_empty) => {
                Err(LookupError::NoProgram(query.name.to_string()))
            }
            None => Ok(self.binaries.iter().filter(|list| !list.is_empty()).cloned().collect()),
        }
    }

    /// Every function that a call of an imported `name` might reach. `None` if it is an IFUNC, or
    /// is not loaded.
    pub fn definitions(&self, name: &str) -> Option<Vec<CodeSite>> {
        let mut sites = Vec::new();
        for binary in self.binaries.iter().flatten() {
            let is_exported = |f: &ElfFunction<'_>| !f.is_local && f.name() == name.as_bytes();
            for function in binary.code.elf.functions().filter(is_exported) {
                let site = CodeSite::linked(name, binary, function.address, function.size);
                sites.push(site.filter(|_| !function.is_indirect)?);
            }
        }
        Some(sites).filter(|sites| !sites.is_empty())
    }

    pub fn is_before_libraries(&self) -> bool {
        self.is_before_libraries
    }

    /// A place as the user can name it, and no other with it.
    pub fn spell(&self, site: &CodeSite) -> String {
        let Some(binary) = &site.binary else { return format!("{:#x}", site.offset) };
        let address = binary.code.elf.address(site.offset).unwrap_or(site.offset);
        let is_its = |list: &Vec<Rc<TargetFile>>| {
            list.first().is_some_and(|first| first.is_same_file(binary))
        };
        if !self.binaries.is_empty() && self.binaries.iter().all(is_its) {
            format!("{address:#x}")
        } else {
            format!("{address:#x}@{}", binary.path.display())
        }
    }

    /// A line for each site: its spelling, and what is there.
    pub fn list<'a>(&self, sites: impl IntoIterator<Item = &'a CodeSite>) -> Vec<String> {
        let describe = |site: &CodeSite| {
            let function = site.function().filter(|function| function.name != site.name);
            let within = function.map(|function| format!(", in {}", function.name));
            format!("{}  {}{}", self.spell(site), site.name, within.unwrap_or_default())
        };
        sites.into_iter().map(describe).collect()
    }

    /// Replaces `?` by the user's choice among the program's functions.
    pub fn ask_if_needed(
        &self,
        query: &mut CodeQuery,
        observer: &mut dyn Observer,
    ) -> Result<(), LookupError> {
        if !query.asks_the_user() {
            return Ok(());
        }
        let lists = self.lists_for(query)?;
        let functions = lists.iter().flat_map(|list| list[0].code.functions(Downloads::Allowed));
        let mut functions: Vec<_> = functions.map(|f| (demangle(f.name()), f.name())).collect();
        functions.sort_unstable();
        functions.dedup();
        if functions.is_empty() {
            return Err(LookupError::NotPicked("the program has no symbols".to_owned()));
        }
        let (names, symbols): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
        let chosen = observer.pick_function(&names).map_err(LookupError::NotPicked)?;
        query.name = CodeName::Function(String::from_utf8_lossy(symbols[chosen]).into_owned());
        Ok(())
    }

    /// In each process, every match in the first file that has any. Never empty.
    pub fn find(&self, query: &CodeQuery) -> Result<Vec<CodeSite>, LookupError> {
        // debuginfod comes last, so that a name which this machine knows never waits for it.
        match self.find_with(query, Downloads::Forbidden) {
            Err(error) if error.may_be_in_library() && !self.is_before_libraries => {
                self.find_with(query, Downloads::Allowed)
            }
            found => found,
        }
    }

    /// What a JIT has compiled under this name, unless a function in a file has just that name.
    pub fn find_generated(&self, query: &CodeQuery) -> Option<Vec<CodeSite>> {
        let (CodeName::Function(name), None) = (&query.name, &query.binary) else { return None };
        let sites = self.pids.iter().flat_map(|&pid| generated::generated_functions(name, pid));
        let sites = Some(Vec::from_iter(sites)).filter(|sites| !sites.is_empty())?;
        let is_exact =
            |site: &CodeSite| query::closeness(name, &site.name) == Some(query::Closeness::Exact);
        let in_files = self.find_with(query, Downloads::Forbidden).unwrap_or_default();
        (!in_files.iter().any(is_exact)).then_some(sites)
    }

    /// As [`Self::find`], for the bodies of async functions and coroutines.
    pub fn find_polled(&self, query: &CodeQuery) -> Result<Vec<CodeSite>, LookupError> {
        let name = query.name.to_string();
        let named = self.find(query).map_err(|error| match error {
            LookupError::UnknownFunction { name, searched, similar } => {
                LookupError::UnknownTask { name, searched, similar }
            }
            error => error,
        })?;
        let mut sites =
            Vec::from_iter(named.iter().filter(|&site| polled::is_polled(site)).cloned());
        if let (CodeName::Function(_), true) = (&query.name, sites.is_empty()) {
            let files = named.iter().filter_map(|site| site.binary.as_ref());
            sites.extend(files.flat_map(|file| polled::polled_functions(&name, file)));
        }
        Some(sites).filter(|sites| !sites.is_empty()).ok_or(LookupError::NotPolled(name))
    }

    fn find_with(
        &self,
        query: &CodeQuery,
        downloads: Downloads,
    ) -> Result<Vec<CodeSite>, LookupError> {
        let lists = self.lists_for(query)?;
        let mut sites: Vec<CodeSite> = Vec::new();
        let mut line_error = None;
        for list in &lists {
            let mut found = Vec::new();
            for (index, binary) in list.iter().enumerate() {
                found = match &query.name {
                    CodeName::Function(name) => functions_named(&[name], binary, downloads)?,
                    CodeName::Marker => functions_named(&MARKERS, binary, downloads)?,
                    CodeName::Address(address) if index == 0 => {
                        CodeSite::linked(&query.name.to_string(), binary, *address, 0)
                            .into_iter()
                            .collect()
                    }
                    CodeName::Line(file, line) => sites_of_line(file, *line, binary, downloads)
                        .unwrap_or_else(|error| {
                            line_error = line_error.take().max(Some(error));
                            Vec::new()
                        }),
                    CodeName::Address(_) | CodeName::Pick => Vec::new(),
                };
                if !found.is_empty() {
                    break;
                }
            }
            found.retain(|site| !sites.iter().any(|known| known.is_same_code(site)));
            sites.extend(found);
        }
        if let (CodeName::Address(address), None, true) =
            (&query.name, &query.binary, sites.is_empty())
        {
            sites.extend(self.pids.iter().find_map(|&pid| runtime_site(pid, *address)));
        }
        if sites.is_empty() {
            return Err(self.explain_failure(&query.name, &lists, line_error, downloads));
        }
        Ok(sites)
    }

    fn explain_failure(
        &self,
        name: &CodeName,
        lists: &[Vec<Rc<TargetFile>>],
        line_error: Option<LineError>,
        downloads: Downloads,
    ) -> LookupError {
        let programs: Vec<_> = lists.iter().map(|list| list[0].path.to_string_lossy()).collect();
        let libraries =
            if lists.iter().any(|list| list.len() > 1) { " or its libraries" } else { "" };
        let searched = programs.join(", ") + libraries;
        match (name, line_error) {
            (_, Some(reason)) => LookupError::Line { line: name.to_string(), searched, reason },
            (&CodeName::Address(address), _) => LookupError::NoCodeAt { address, searched },
            (CodeName::Marker, _) => LookupError::NoMarker { searched },
            _ => {
                let name = name.to_string();
                // Suggestions are slow to find, and wasted on a search that will be repeated.
                let is_final = downloads == Downloads::Allowed;
                let binaries = lists.iter().flatten().filter(|_| is_final);
                let functions = binaries.flat_map(|binary| binary.code.functions(downloads));
                let similar = query::similar(&name, functions.map(|f| demangle(f.name())));
                LookupError::UnknownFunction { name, searched, similar }
            }
        }
    }
}

/// `address` is in the process's memory.
fn runtime_site(pid: u32, address: u64) -> Option<CodeSite> {
    let mappings = procfs::executable_mappings(pid);
    let mapping = mappings.iter().find(|mapping| mapping.contains(address))?;
    let binary = TargetFile::of_mapping(pid, mapping);
    let in_file = address - mapping.start + mapping.file_offset;
    let offset = if binary.is_some() { in_file } else { address };
    Some(CodeSite { name: format!("{address:#x}"), binary, offset, size: 0 })
}

fn functions_named(
    names: &[&str],
    binary: &Rc<TargetFile>,
    downloads: Downloads,
) -> Result<Vec<CodeSite>, LookupError> {
    let found = names.iter().flat_map(|name| binary.code.functions_named(name, downloads));
    let (indirect, direct): (Vec<_>, Vec<_>) = found.partition(|function| function.is_indirect);
    // A plain function with the name of an IFUNC is an old symbol version, which new programs never call.
    if let Some(function) = indirect.first() {
        return Err(LookupError::IndirectFunction(demangle(function.name())));
    }
    let site =
        |f: &ElfFunction<'_>| CodeSite::linked(&demangle(f.name()), binary, f.address, f.size);
    Ok(direct.iter().filter_map(site).collect())
}

fn sites_of_line(
    file: &Path,
    line: u64,
    binary: &Rc<TargetFile>,
    downloads: Downloads,
) -> Result<Vec<CodeSite>, LineError> {
    let addresses = binary.code.starts_of_line(file, line, downloads)?;
    let name = format!("{}:{line}", file.display());
    Ok(addresses
        .iter()
        .filter_map(|&address| CodeSite::linked(&name, binary, address, 0))
        .collect())
}
