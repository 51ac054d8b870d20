//! Finds the function that is polled for an async function or a coroutine.

use std::rc::Rc;

use super::site::CodeSite;
use super::target_file::TargetFile;
use crate::image::{Downloads, ElfFunction, demangle};
use crate::requests::StateMachine;

/// Those that `name` means in one file.
pub(super) fn polled_functions(name: &str, file: &Rc<TargetFile>) -> Vec<CodeSite> {
    let (code, downloads) = (&file.code, Downloads::Forbidden);
    let found = code.functions_named(name, downloads).into_iter();
    let found = found.chain(code.closures_of(name, downloads));
    let site = |it: ElfFunction| CodeSite::linked(&demangle(it.name()), file, it.address, it.size);
    found.filter_map(site).filter(is_polled).collect()
}

pub(super) fn is_polled(site: &CodeSite) -> bool {
    let read = |file: &Rc<TargetFile>| {
        let (elf, name) = (&file.code.elf, file.code.name(site.offset)?);
        StateMachine::read(&name, elf, elf.address(site.offset)?)
    };
    site.binary.as_ref().and_then(read).is_some()
}
