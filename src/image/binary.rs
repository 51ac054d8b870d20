//! A user-space executable or library, divided into functions.

use std::ops::Range;
use std::sync::OnceLock;

use super::demangle::demangle;
use super::elf::ElfFile;
use super::plt::Plt;
use super::role::{Role, starts_like_a_thunk};
use super::symbols::{Symbol, Symbols};
use super::unwind::UnwindTable;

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

pub struct Binary {
    pub elf: ElfFile,
    plt: Plt,
    symbols: OnceLock<Symbols>,
    unwind: OnceLock<UnwindTable>,
}

impl Binary {
    pub fn new(elf: ElfFile) -> Self {
        Self { plt: Plt::read(&elf), elf, symbols: OnceLock::new(), unwind: OnceLock::new() }
    }

    fn symbols(&self) -> &Symbols {
        self.symbols
            .get_or_init(|| Symbols::of_elf(&self.elf, |address| self.elf.file_offset(address)))
    }

    fn unwind(&self) -> &UnwindTable {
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
        match self.unwind().find(offset) {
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
        let name = symbol.name(self.elf.bytes());
        let role = Role::of_user_function(name);
        let parent =
            (role == Role::Fragment).then(|| self.symbols().parent(self.elf.bytes(), name));
        Extent { offsets: symbol.start..end, role, parent: parent.flatten() }
    }

    /// The name of the function that starts at `offset`, if it has one.
    pub fn name(&self, offset: u64) -> Option<String> {
        match self.plt.target(&self.elf, offset) {
            Some(target) => Some(format!("{}@plt", demangle(target))),
            None => Some(demangle(self.symbols().starting_at(offset)?.name(self.elf.bytes()))),
        }
    }

    pub fn calls_landing_at(&self, pad: u64) -> Option<Vec<Range<u64>>> {
        self.unwind().find(pad).ok()?.calls_landing_at(&self.elf, pad)
    }
}
