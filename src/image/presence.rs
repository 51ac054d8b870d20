//! Whether a function that never ran is in the recording's code at all.

use super::binary::{Binary, Downloads};
use super::demangle::demangle;
use super::images::Images;
use super::query::{closeness, similar};

pub enum Presence {
    Found,
    /// Another name of a function that is shown under this one.
    AliasOf(String),
    /// With the names that may have been meant.
    Absent(Vec<String>),
}

impl Images {
    /// Whether it is an IFUNC, which only picks an implementation when the program loads.
    pub fn is_indirect(&self, query: &str) -> bool {
        let mut functions = self.binaries().flat_map(|binary| binary.elf.functions());
        functions.any(|function| {
            function.is_indirect && closeness(query, &demangle(function.name())).is_some()
        })
    }

    /// Reads every symbol of every mapped file, so it can take seconds.
    pub fn presence(&self, query: &str) -> Presence {
        let (mut shown_as, mut others) = (None, Vec::new());
        for binary in self.binaries() {
            for (name, address) in symbols(binary) {
                if closeness(query, &name).is_none() {
                    others.push(name);
                    continue;
                }
                match binary.elf.file_offset(address).and_then(|offset| binary.name(offset)) {
                    Some(shown) if closeness(query, &shown).is_none() => shown_as = Some(shown),
                    _ => return Presence::Found,
                }
            }
        }
        let others_so_far = others.len();
        others.extend(self.kernel.names().map(demangle).chain(self.generated_names()));
        if others[others_so_far..].iter().any(|name| closeness(query, name).is_some()) {
            return Presence::Found;
        }
        shown_as
            .map_or_else(|| Presence::Absent(similar(query, others.into_iter())), Presence::AliasOf)
    }
}

/// Each function's name and linked address.
fn symbols(binary: &Binary) -> impl Iterator<Item = (String, u64)> {
    let files = [&binary.elf].into_iter().chain(binary.stripped_symbols(Downloads::Forbidden));
    files
        .flat_map(|elf| elf.functions())
        .map(|function| (demangle(function.name()), function.address))
}
