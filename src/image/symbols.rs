//! A table of named functions, sorted by offset.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::elf::ElfFile;
use super::role::{parent_of_fragment, without_underscores};

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    /// Zero for a label, which reaches to the next symbol.
    pub size: u32,
    /// Where the name is in the bytes that the table was read from.
    name_start: usize,
    name_length: u32,
    is_local: bool,
}

impl Symbol {
    /// `name` must be a part of `source`.
    pub fn new(source: &[u8], name: &[u8], start: u64, size: u64, is_local: bool) -> Self {
        let name_start = name.as_ptr().addr() - source.as_ptr().addr();
        Self {
            start,
            size: size.try_into().unwrap_or(0),
            name_start,
            name_length: name.len() as u32,
            is_local,
        }
    }

    pub fn name<'a>(&self, source: &'a [u8]) -> &'a [u8] {
        &source[self.name_start..][..self.name_length as usize]
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size.into())
    }
}

#[derive(Default)]
pub struct Symbols {
    sorted: Vec<Symbol>,
    /// The start of each function that has a fragment, by name. `None` if several share the name.
    parents: OnceLock<FxHashMap<Vec<u8>, Option<u64>>>,
}

impl Symbols {
    /// Keeps the most familiar of each function's aliases, and drops labels inside functions.
    pub fn new(source: &[u8], mut sorted: Vec<Symbol>) -> Self {
        sorted.sort_by_key(|symbol| symbol.start);
        sorted.dedup_by(|later, kept| {
            if later.start == kept.start {
                let rank = |symbol: &Symbol| {
                    let name = symbol.name(source);
                    (
                        symbol.size == 0,
                        name.len() - without_underscores(name).len(),
                        symbol.is_local,
                        name.len(),
                        name,
                    )
                };
                *kept = std::cmp::min_by_key(*kept, *later, rank);
            }
            later.start == kept.start || (later.size == 0 && later.start < kept.end())
        });
        Self { sorted, parents: OnceLock::new() }
    }

    pub fn of_elf(elf: &ElfFile, offset_of: impl Fn(u64) -> Option<u64>) -> Self {
        let symbols = elf.functions().filter_map(|function| {
            Some(Symbol::new(
                elf.bytes(),
                function.name,
                offset_of(function.address)?,
                function.size,
                function.is_local,
            ))
        });
        Self::new(elf.bytes(), symbols.collect())
    }

    /// Also gives the text that the symbols' names are in.
    pub fn of_files(
        files: [&ElfFile; 2],
        offset_of: impl Fn(u64) -> Option<u64>,
    ) -> (Self, Vec<u8>) {
        // Names may overlap in a file, so a damaged one could otherwise ask for the square of its size.
        let room = 4 * files.iter().map(|file| file.bytes().len()).sum::<usize>();
        let (mut text, mut symbols) = (Vec::new(), Vec::new());
        for function in files.into_iter().flat_map(ElfFile::functions) {
            if let Some(offset) = offset_of(function.address).filter(|_| text.len() < room) {
                text.extend(function.name);
                let name = &text[text.len() - function.name.len()..];
                symbols.push(Symbol::new(&text, name, offset, function.size, function.is_local));
            }
        }
        (Self::new(&text, symbols), text)
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// The last symbol that starts at or before `offset`, and the offsets from it up to the next.
    pub fn around(&self, offset: u64) -> (Option<&Symbol>, Range<u64>) {
        let (before, after) =
            self.sorted.split_at(self.sorted.partition_point(|symbol| symbol.start <= offset));
        let start = before.last().map_or(0, |symbol| symbol.start);
        (before.last(), start..after.first().map_or(u64::MAX, |symbol| symbol.start))
    }

    pub fn starting_at(&self, offset: u64) -> Option<&Symbol> {
        self.around(offset).0.filter(|symbol| symbol.start == offset)
    }

    /// The start of the function that the fragment named `name` was split from.
    pub fn parent(&self, source: &[u8], name: &[u8]) -> Option<u64> {
        let parents = self.parents.get_or_init(|| {
            let names =
                self.sorted.iter().filter_map(|symbol| parent_of_fragment(symbol.name(source)));
            let mut starts: FxHashMap<&[u8], Vec<u64>> =
                names.map(|name| (name, Vec::new())).collect();
            for symbol in &self.sorted {
                starts.entry(symbol.name(source)).and_modify(|starts| starts.push(symbol.start));
            }
            starts
                .into_iter()
                .map(|(name, starts)| (name.to_vec(), (starts.len() == 1).then(|| starts[0])))
                .collect()
        });
        *parents.get(parent_of_fragment(name)?)?
    }
}
