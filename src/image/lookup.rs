//! From what a user types to code: the reverse of naming an address, from the same files.

use std::ops::Range;
use std::path::Path;

use memchr::memmem;

use super::binary::{Binary, Downloads};
use super::debug::files::DebugFiles;
use super::debug::lines::{LineError, addresses_of_line};
use super::demangle::demangle;
use super::elf::{ElfFile, ElfFunction};
use super::query::{self, Closeness, literal_part, owner_of_closure};
use super::search::SearchPaths;

impl Binary {
    /// A file on this machine, with its debug files wherever decoding would find them.
    pub fn installed_at(path: &Path, elf: ElfFile) -> Self {
        Self::new(elf, DebugFiles::new(path, &SearchPaths::default().with_perf_caches()))
    }

    /// The functions that `query` names best, one for each address.
    pub fn functions_named(&self, query: &str, downloads: Downloads) -> Vec<ElfFunction<'_>> {
        let mut named = matching(query, self.functions(downloads));
        let mut closures = self.closures_of(query, downloads);
        closures.retain(|closure| self.is_named(query, &demangle(closure.name()), None));
        // A mangled name means just that symbol.
        if named.iter().any(|function| function.name() == query.as_bytes()) {
            return named;
        }
        if !closures.is_empty() {
            named.retain(|function| {
                self.is_named(query, &demangle(function.name()), Some(function.address))
            });
        }
        named.into_iter().chain(closures).collect()
    }

    /// The closures directly in the Rust functions that `query` names, one for each address.
    pub fn closures_of(&self, query: &str, downloads: Downloads) -> Vec<ElfFunction<'_>> {
        let needle = memmem::Finder::new(literal_part(query));
        let is_closure = |function: &ElfFunction| {
            let is_owner = |owner: &str| query::closeness(query, owner).is_some();
            needle.find(function.name()).is_some()
                && owner_of_closure(&demangle(function.name())).is_some_and(is_owner)
        };
        let mut closures = Vec::from_iter(self.functions(downloads).filter(is_closure));
        closures.sort_by_key(|function| function.address);
        closures.dedup_by_key(|function| function.address);
        closures
    }

    /// The offsets that the unwind entry around `offset` covers, and whether they start with the
    /// frame already set up, as a cold part does.
    pub fn unwound_part(&self, offset: u64) -> Option<(Range<u64>, bool)> {
        let entry = self.unwind().find(&self.elf, offset).ok()?;
        Some((entry.offsets.clone(), entry.is_fragment))
    }

    /// `Some` for an entry of the PLT, with the symbol that it leads to if that is known.
    pub fn import_through_plt(&self, offset: u64) -> Option<Option<&[u8]>> {
        self.plt.entry(&self.elf, offset).map(|_| self.plt.target(&self.elf, offset))
    }

    /// The linked address of the line's first instruction, in each function that has a copy of it.
    pub fn starts_of_line(
        &self,
        file: &Path,
        line: u64,
        downloads: Downloads,
    ) -> Result<Vec<u64>, LineError> {
        let holder = self.dwarf_holder(downloads).ok_or(LineError::NoLineTables)?;
        let mut addresses = addresses_of_line(holder, &self.files, file, line)?;
        let mut starts: Vec<_> =
            self.functions(downloads).map(|function| function.address).collect();
        starts.sort_unstable();
        addresses.dedup_by_key(|address| starts.partition_point(|start| start <= address));
        Ok(addresses)
    }
}

fn matching<'a>(
    query: &str,
    functions: impl Iterator<Item = ElfFunction<'a>>,
) -> Vec<ElfFunction<'a>> {
    // Demangling every symbol of a large program takes seconds, and this skips nearly all.
    let needle = memmem::Finder::new(literal_part(query));
    let candidates = functions.filter(|function| needle.find(function.name()).is_some());
    let mut matches: Vec<_> = candidates
        .filter_map(|function| Some((closeness(query, function.name())?, function)))
        .collect();
    let best = matches.iter().map(|&(closeness, _)| closeness).min();
    matches.retain(|&(closeness, _)| Some(closeness) == best);
    matches.sort_by_key(|(_, function)| function.address);
    matches.dedup_by_key(|(_, function)| function.address);
    matches.into_iter().map(|(_, function)| function).collect()
}

fn closeness(query: &str, symbol: &[u8]) -> Option<Closeness> {
    if symbol == query.as_bytes() {
        return Some(Closeness::Exact);
    }
    // A `.cold` part is the middle of its function.
    if memmem::find(symbol, b".cold").is_some() {
        return None;
    }
    query::closeness(query, &demangle(symbol))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYMBOLS: [&str; 12] = [
        "parse",
        "parse.constprop.0",
        "parse.cold",
        "_ZN4shop5parseEPKc",
        "_ZN4shop4Cart3addEi",
        "_ZN4shop4Cart3addEd",
        "_ZNK4shop4CartltERKS0_",
        "_ZN4shop5totalIiEET_S1_",
        "_ZN5store4cart5empty17h0123456789abcdefE",
        "_RNvNtCs1234_5store4cart4fill",
        "_RNvMCs1234_5storeNtB2_4Till4open",
        "_ZN44_$LT$store..Till$u20$as$u20$store..Close$GT$5close17h0123456789abcdefE",
    ];

    fn functions() -> impl Iterator<Item = ElfFunction<'static>> {
        (0..).zip(SYMBOLS).map(|(address, name)| ElfFunction {
            address,
            size: 1,
            name_onwards: name.as_bytes(),
            is_local: false,
            is_indirect: false,
        })
    }

    #[test]
    fn names_match_mangled_or_as_written() {
        for (query, expected) in [
            ("parse", &[0, 1][..]),
            ("parse.cold", &[2]),
            ("shop::parse", &[3]),
            ("Cart::add", &[4, 5]),
            ("shop::Cart::add(double)", &[5]),
            ("_ZN4shop4Cart3addEi", &[4]),
            ("Cart::operator<", &[6]),
            ("total", &[7]),
            ("shop::total<int>", &[7]),
            ("store::cart::empty", &[8]),
            ("cart::fill", &[9]),
            ("Till::open", &[10]),
            ("store::Till::close", &[11]),
            ("art::add", &[]),
        ] {
            let found: Vec<_> = matching(query, functions()).iter().map(|f| f.address).collect();
            assert_eq!(found, expected, "{query}");
        }
    }
}
