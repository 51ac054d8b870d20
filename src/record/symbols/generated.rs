//! Finds a function that a JIT has compiled, by the name that its perf map gives it.

use std::io::Read;

use super::site::CodeSite;
use crate::image::perf_map::{self, Line};
use crate::image::query::closeness;
use crate::record::jit_saver::open_perf_map;
use crate::record::procfs;

/// The newest code of each of the function's tiers, as the process has it now.
pub(super) fn generated_functions(name: &str, pid: u32) -> Vec<CodeSite> {
    let mut bytes = Vec::new();
    if open_perf_map(pid).is_none_or(|mut map| map.read_to_end(&mut bytes).is_err()) {
        return Vec::new();
    }
    let mut found = Vec::<Line>::new();
    for line in perf_map::parse(&bytes) {
        let (start, end) = (line.addresses.start, line.addresses.end);
        let is_apart = |old: &Line| old.addresses.end <= start || end <= old.addresses.start;
        found.retain(|old| old.name != line.name && is_apart(old));
        found.extend(closeness(name, &line.name).map(|_| line));
    }
    // V8 lists bytecode too, which the CPU never runs.
    let mappings = procfs::executable_mappings(pid);
    found.retain(|line| mappings.iter().any(|mapping| mapping.contains(line.addresses.start)));
    let site = |Line { addresses, name, .. }| CodeSite {
        name,
        binary: None,
        offset: addresses.start,
        size: addresses.end - addresses.start,
    };
    found.into_iter().map(site).collect()
}
