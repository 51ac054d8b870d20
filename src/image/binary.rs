//! A user-space executable or library, divided into functions.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::debug::files::{DebugFiles, has_dwarf};
use super::debug::{DebugInfo, embedded_symbols};
use super::demangle::demangle;
use super::elf::{ElfFile, ElfFunction};
use super::ifunc::Implementations;
use super::plt::Plt;
use super::role::{Role, starts_like_a_thunk};
use super::runtimes;
use super::symbols::{Symbol, Symbols};
use super::unwind::{RbxRule, UnwindTable};
use crate::recording::stable_hash;

/// A function, or a part of one, in offsets within its image.
pub struct Extent {
    pub offsets: Range<u64>,
    pub role: Role,
    /// For a fragment, the start of the function that it belongs to, if known.
    pub parent: Option<u64>,
}

impl Extent {
    pub(super) fn new(offsets: Range<u64>, role: Role) -> Self {
        Self { offsets, role, parent: None }
    }
}

/// Whether a missing debug file may be asked of debuginfod, which can take minutes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Downloads {
    Forbidden,
    Allowed,
}

pub struct Binary {
    pub elf: ElfFile,
    pub(super) files: DebugFiles,
    pub(super) plt: Plt,
    separate: OnceLock<Option<ElfFile>>,
    downloaded: OnceLock<Option<ElfFile>>,
    /// MiniDebugInfo.
    embedded: OnceLock<Option<ElfFile>>,
    symbols: OnceLock<Symbols>,
    indirect: OnceLock<Implementations>,
    unwind: OnceLock<UnwindTable>,
    debug_info: OnceLock<Option<DebugInfo>>,
    /// What was wrong with its debug files.
    problem: OnceLock<String>,
    download_failed: AtomicBool,
}

impl Binary {
    pub fn new(elf: ElfFile, files: DebugFiles) -> Self {
        Self {
            plt: Plt::read(&elf),
            elf,
            files,
            separate: OnceLock::new(),
            downloaded: OnceLock::new(),
            embedded: OnceLock::new(),
            symbols: OnceLock::new(),
            indirect: OnceLock::new(),
            unwind: OnceLock::new(),
            debug_info: OnceLock::new(),
            problem: OnceLock::new(),
            download_failed: AtomicBool::new(false),
        }
    }

    pub fn fingerprint(&self) -> u64 {
        // A download that failed may succeed next time, so this run must not pass for that one.
        let download_failed = self.download_failed.load(Relaxed);
        stable_hash((self.elf.version(), self.files.fingerprint(&self.elf), download_failed))
    }

    fn or_note<T>(&self, result: Result<Option<T>, impl ToString>) -> Option<T> {
        result.map_err(|problem| self.problem.set(problem.to_string())).ok()?
    }

    /// The file that it was stripped into.
    fn separate(&self, downloads: Downloads) -> Option<&ElfFile> {
        let find = || {
            let found = self.files.separate(&self.elf).map(|(_, file)| file);
            let cut = found.is_none().then(|| self.files.cut_separate(&self.elf)).flatten();
            let problem = cut.map(|path| format!("{} is cut short; copy it again", path.display()));
            self.or_note(problem.map_or(Ok(found), Err))
        };
        let local = self.separate.get_or_init(find).as_ref();
        if local.is_some() || downloads == Downloads::Forbidden {
            return local;
        }
        let download = || {
            let found = DebugFiles::download(&self.elf);
            self.download_failed.store(found.is_err(), Relaxed);
            self.or_note(found)
        };
        self.downloaded.get_or_init(download).as_ref()
    }

    /// The file with the symbols that were stripped from it, if any were.
    pub(super) fn stripped_symbols(&self, downloads: Downloads) -> Option<&ElfFile> {
        if self.elf.has_symbol_table() {
            return None;
        }
        let unpack = || self.or_note(embedded_symbols(&self.elf));
        self.separate(downloads).or_else(|| self.embedded.get_or_init(unpack).as_ref())
    }

    /// The file with its DWARF, which may be the binary itself.
    pub(super) fn dwarf_holder(&self, downloads: Downloads) -> Option<&ElfFile> {
        let own = Some(&self.elf).filter(|elf| has_dwarf(elf));
        own.or_else(|| self.separate(downloads).filter(|file| has_dwarf(file)))
    }

    /// Every function symbol, in no order, and with aliases and repeats.
    pub fn functions(&self, downloads: Downloads) -> impl Iterator<Item = ElfFunction<'_>> {
        let files = [&self.elf].into_iter().chain(self.stripped_symbols(downloads));
        files.flat_map(ElfFile::functions)
    }

    pub(super) fn indirect(&self) -> &Implementations {
        self.indirect.get_or_init(|| Implementations::read(&self.elf))
    }

    pub(super) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let files = [&self.elf].into_iter().chain(self.stripped_symbols(Downloads::Allowed));
            Symbols::of_elf(files, |address| self.elf.file_offset(address))
        })
    }

    pub fn debug_info(&self) -> Option<&DebugInfo> {
        let load = || {
            let holder = self.dwarf_holder(Downloads::Allowed)?;
            self.or_note(DebugInfo::load(holder, self.files.clone()).map(Some))
        };
        self.debug_info.get_or_init(load).as_ref()
    }

    /// Whether it has debug information. `None` if nobody has asked for it.
    pub fn had_debug_info(&self) -> Option<bool> {
        self.debug_info.get().map(Option::is_some)
    }

    pub fn debug_problem(&self) -> Option<String> {
        self.problem.get().cloned().or_else(|| self.debug_info.get()?.as_ref()?.problem())
    }

    pub(super) fn unwind(&self) -> &UnwindTable {
        self.unwind.get_or_init(|| UnwindTable::read(&self.elf))
    }

    pub fn extent(&self, offset: u64) -> Extent {
        if let Some((offsets, role)) = self.plt.entry(&self.elf, offset) {
            return Extent::new(offsets, role);
        }
        let (symbol, between) = self.symbols().around(offset);
        if let Some(symbol) = symbol.filter(|symbol| offset < symbol.end()) {
            return self.named(symbol, symbol.end().min(between.end));
        }
        let label = symbol.filter(|symbol| symbol.size == 0);
        match self.unwind().find(&self.elf, offset) {
            Ok(entry) => {
                let end = entry.offsets.end.min(between.end);
                if let Some(label) = label.filter(|label| label.start >= entry.offsets.start) {
                    return self.named(label, end);
                }
                let role = if entry.is_fragment {
                    Role::Fragment
                } else if self
                    .elf
                    .bytes()
                    .get(entry.offsets.start as usize..)
                    .is_some_and(starts_like_a_thunk)
                {
                    Role::Stub
                } else {
                    Role::Plain
                };
                Extent::new(entry.offsets.start..end, role)
            }
            Err(gap) => match label.filter(|label| label.start >= gap.start) {
                Some(label) => self.named(label, gap.end.min(between.end)),
                None => Extent::new(
                    gap.start.max(symbol.map_or(0, Symbol::end))..gap.end.min(between.end),
                    Role::Unnamed,
                ),
            },
        }
    }

    fn named(&self, symbol: &Symbol, end: u64) -> Extent {
        let name = self.symbols().name(symbol);
        let role = runtimes::role_of(name).unwrap_or_else(|| Role::of_user_function(name));
        let parent = (role == Role::Fragment).then(|| self.symbols().parent(name));
        Extent { offsets: symbol.start..end, role, parent: parent.flatten() }
    }

    /// The name of the function that starts at `offset`, if it has one.
    pub fn name(&self, offset: u64) -> Option<String> {
        match self.plt.target(&self.elf, offset) {
            Some(target) => Some(format!("{}@plt", demangle(target))),
            None => match self.symbols().starting_at(offset) {
                Some(symbol) => Some(demangle(self.symbols().name(symbol))),
                None => self.indirect().names_of(offset).next().map(String::from),
            },
        }
    }

    pub fn calls_landing_at(&self, pad: u64) -> Option<Vec<Range<u64>>> {
        self.unwind().find(&self.elf, pad).ok()?.calls_landing_at(&self.elf, pad)
    }

    pub fn rbx_rule(&self, offset: u64) -> Option<RbxRule> {
        self.unwind().rbx_rule(&self.elf, offset).filter(|_| self.elf.is_64_bit())
    }
}
