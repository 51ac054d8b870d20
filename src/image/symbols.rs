//! A table of named functions, sorted by offset.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::elf::{ElfFile, ElfFunction};
use super::role::{parent_of_fragment, without_underscores};
use super::shared::Shared;

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    /// Zero for a label, which reaches to the next symbol.
    pub size: u32,
    /// Which of the table's files has its name, and where.
    file: u8,
    name_start: usize,
    is_local: bool,
}

impl Symbol {
    /// `name` must be a part of `file`, which is taken to be the table's first.
    pub fn new(file: &[u8], name: &[u8], start: u64, size: u64, is_local: bool) -> Self {
        let name_start = name.as_ptr().addr() - file.as_ptr().addr();
        Self { start, size: size.try_into().unwrap_or(0), file: 0, name_start, is_local }
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size.into())
    }
}

/// Names stay in their files, and are not even read until they are asked for.
pub struct Symbols {
    sorted: Vec<Symbol>,
    files: Vec<Shared>,
    /// Finds the end of a name in those files.
    name_length: fn(&[u8]) -> usize,
    /// The start of each function that has a fragment, by name. `None` if several share the name.
    parents: OnceLock<FxHashMap<Vec<u8>, Option<u64>>>,
}

impl Symbols {
    /// Keeps the most familiar of each function's aliases, and drops labels inside functions.
    pub fn new(
        files: Vec<Shared>,
        name_length: fn(&[u8]) -> usize,
        mut sorted: Vec<Symbol>,
    ) -> Self {
        let table = Self { sorted: Vec::new(), files, name_length, parents: OnceLock::new() };
        let rank = |symbol: &Symbol| {
            let name = table.name(symbol);
            let underscores = name.len() - without_underscores(name).len();
            (symbol.size == 0, underscores, symbol.is_local, name.len(), name)
        };
        sorted.sort_by_key(|symbol| symbol.start);
        sorted.dedup_by(|later, kept| {
            if later.start == kept.start {
                *kept = std::cmp::min_by_key(*kept, *later, rank);
            }
            later.start == kept.start || (later.size == 0 && later.start < kept.end())
        });
        Self { sorted, ..table }
    }

    /// `offset_of` turns a linked address into the offset that the table is searched by.
    pub fn of_elf<'a>(
        files: impl IntoIterator<Item = &'a ElfFile>,
        offset_of: impl Fn(u64) -> Option<u64>,
    ) -> Self {
        let (mut shared, mut symbols) = (Vec::new(), Vec::new());
        for (file, elf) in (0..).zip(files) {
            shared.push(elf.share());
            elf.for_each_function(|function| {
                let ElfFunction { address, size, name_onwards, is_local, .. } = function;
                let symbol = |start| Symbol {
                    file,
                    ..Symbol::new(elf.bytes(), name_onwards, start, size, is_local)
                };
                symbols.extend(offset_of(address).map(symbol));
            });
        }
        Self::new(shared, |rest| memchr::memchr(0, rest).unwrap_or(rest.len()), symbols)
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        let rest = &self.files[usize::from(symbol.file)][symbol.name_start..];
        &rest[..(self.name_length)(rest)]
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.sorted.iter().map(|symbol| self.name(symbol))
    }

    /// Each one's start and name.
    pub fn all(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.sorted.iter().map(|symbol| (symbol.start, self.name(symbol)))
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
    pub fn parent(&self, name: &[u8]) -> Option<u64> {
        let parents = self.parents.get_or_init(|| {
            let names: Vec<&[u8]> = self.names().collect();
            let wanted = names.iter().filter_map(|name| parent_of_fragment(name));
            // How many functions have each name, and where the last of them starts.
            let mut found: FxHashMap<&[u8], (u32, u64)> =
                wanted.map(|name| (name, (0, 0))).collect();
            for (name, symbol) in names.iter().zip(&self.sorted) {
                if let Some((count, start)) = found.get_mut(name) {
                    (*count, *start) = (*count + 1, symbol.start);
                }
            }
            let unique =
                |(name, (count, start)): (&[u8], _)| (name.to_vec(), (count == 1).then_some(start));
            found.into_iter().map(unique).collect()
        });
        *parents.get(parent_of_fragment(name)?)?
    }
}
