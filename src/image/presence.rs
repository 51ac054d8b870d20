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
    /// Whether it is an IFUNC that may pick an implementation which is shown under another name.
    pub fn is_indirect(&self, query: &str) -> bool {
        let is_query = |name: &str| closeness(query, name).is_some();
        self.binaries().any(|binary| {
            let picked = binary.indirect().all().filter(|&(_, ifunc)| is_query(ifunc));
            let shown = Vec::from_iter(picked.map(|(offset, _)| binary.name(offset)));
            let is_own_name = |name: &Option<String>| name.as_deref().is_some_and(is_query);
            let mut ifuncs = binary.elf.functions().filter(|function| function.is_indirect);
            ifuncs.any(|function| is_query(&demangle(function.name())))
                && (shown.is_empty() || !shown.iter().all(is_own_name))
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
    binary
        .functions(Downloads::Forbidden)
        .map(|function| (demangle(function.name()), function.address))
}
