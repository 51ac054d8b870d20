//! Code that a program made while it ran: its bytes and its names, by process and by time.
//!
//! One address can hold many functions in turn, so each is given a range of offsets of its own in
//! one made-up image.

pub(super) mod dump;
pub mod perf_map;

use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rustc_hash::FxHashMap;

use super::binary::Extent;
use super::code::Code;
use super::location::{ImageId, Location};
use super::role::Role;
use super::runtimes::{is_v8s_own, role_of, script_name};
use super::search::SearchPaths;
use crate::recording::memory::{MemoryCopy, is_anonymous, jitdump_owner, perf_map_path};
use crate::recording::under;
use crate::recording::{Capture, FileVersion, Intervals, map_with_version, stable_hash};

/// A function, or a copy of memory that stands for the code in it that has no name.
struct Region {
    addresses: Range<u64>,
    /// Where it starts in the made-up image.
    offset: u64,
    name: Option<String>,
    /// For a script's function: the offset of its first region, which stands for all its tiers.
    first_tier: Option<u64>,
    /// A file, and where the code is in it.
    bytes: Option<(usize, Range<usize>)>,
}

/// Regions in the order of a stamp: a time, or a place in a perf map.
#[derive(Default)]
struct Series {
    entries: Vec<(u64, usize)>,
    places: Intervals,
}

impl Series {
    fn latest(&self, address: u64, stamp: u64) -> Option<usize> {
        self.places.last_before(address, self.entries.partition_point(|entry| entry.0 <= stamp))
    }

    fn next(&self, address: u64, stamp: u64) -> Option<usize> {
        self.places.first_after(address, self.entries.partition_point(|entry| entry.0 <= stamp))
    }
}

#[derive(Default)]
struct ProcessCode {
    /// From the jitdump, the perf map and the copies of memory, in that order.
    loads: Series,
    lines: Series,
    copies: Series,
    /// For each copy, how long the perf map was when it was made.
    perf_map_sizes: Vec<u64>,
    /// Where each line's function starts, sorted.
    line_starts: Vec<u64>,
}

#[derive(Default)]
pub struct Jit {
    processes: FxHashMap<u32, ProcessCode>,
    regions: Vec<Region>,
    /// By name.
    first_tiers: FxHashMap<String, u64>,
    files: Vec<Mmap>,
    /// Every file that was read.
    sources: Vec<(PathBuf, FileVersion)>,
}

impl Jit {
    pub fn load(capture: &Capture, paths: &SearchPaths) -> Self {
        let mut jit = Self::default();
        for (pid, path, (dump, version)) in dumps(capture, paths) {
            jit.sources.push((path, version));
            jit.add_dump(pid, dump, capture);
        }
        for (pid, path, (map, version)) in perf_maps(capture, paths) {
            jit.sources.push((path, version));
            jit.add_perf_map(pid, &map);
        }
        for (copy, path) in capture.directory.as_deref().map(MemoryCopy::list).unwrap_or_default() {
            if let Ok((bytes, version)) = map_with_version(&path) {
                jit.sources.push((copy.file_name().into(), version));
                jit.add_copy(copy, bytes);
            }
        }
        jit
    }

    pub fn fingerprint(&self) -> u64 {
        stable_hash(&self.sources)
    }

    fn add(
        &mut self,
        pid: u32,
        series: fn(&mut ProcessCode) -> &mut Series,
        stamp: u64,
        mut region: Region,
    ) {
        // Larger regions, which only a damaged file has, would use up the offsets.
        const MAX_SIZE: u64 = 1 << 30;
        region.addresses.end =
            region.addresses.end.min(region.addresses.start.saturating_add(MAX_SIZE));
        region.offset = self.regions.last().map_or(0, |last| last.offset + last.size() + 1);
        if region.offset + MAX_SIZE < Location::MAX_OFFSET {
            if let Some(name) = region.name.as_deref().and_then(script_name) {
                region.first_tier =
                    Some(*self.first_tiers.entry(name.clone()).or_insert(region.offset));
                region.name = Some(name);
            }
            let series = series(self.processes.entry(pid).or_default());
            series.entries.push((stamp, self.regions.len()));
            series.places.push(region.addresses.clone());
            self.regions.push(region);
        }
    }

    fn add_dump(&mut self, pid: u32, file: Mmap, capture: &Capture) {
        let Some(mut dump) = dump::parse(&file) else { return };
        dump.loads.sort_by_key(|load| load.stamp);
        let lead = capture
            .clocks
            .and_then(|clocks| Some(clocks.perf_ns.wrapping_sub(clocks.monotonic_ns?)));
        for load in dump.loads {
            let time = match capture.parameters.time_scale.filter(|_| dump.stamps_are_ticks) {
                Some(scale) => scale.nanoseconds(load.stamp),
                None => load.stamp.saturating_add_signed(lead.unwrap_or(0) as i64),
            };
            let addresses = load.address..load.address.saturating_add(load.code.len() as u64);
            let region = Region {
                addresses,
                offset: 0,
                name: Some(load.name),
                first_tier: None,
                bytes: Some((self.files.len(), load.code)),
            };
            self.add(pid, |process| &mut process.loads, time, region);
        }
        self.files.push(file);
    }

    fn add_perf_map(&mut self, pid: u32, map: &[u8]) {
        let mut starts = Vec::new();
        for perf_map::Line { addresses, name, end } in perf_map::parse(map) {
            starts.push(addresses.start);
            self.add(
                pid,
                |process| &mut process.lines,
                end,
                Region { addresses, offset: 0, name: Some(name), first_tier: None, bytes: None },
            );
        }
        starts.sort_unstable();
        self.processes.entry(pid).or_default().line_starts = starts;
    }

    fn add_copy(&mut self, copy: MemoryCopy, file: Mmap) {
        let addresses = copy.address..copy.address.saturating_add(file.len() as u64);
        let region = Region {
            addresses,
            offset: 0,
            name: None,
            first_tier: None,
            bytes: Some((self.files.len(), 0..file.len())),
        };
        self.add(copy.pid, |process| &mut process.copies, copy.time, region);
        self.processes.entry(copy.pid).or_default().perf_map_sizes.push(copy.perf_map_size);
        self.files.push(file);
    }

    /// The code comes from a jitdump if one has it. Otherwise the bytes are those of the first copy made after `time`,
    /// under the names that the perf map had then. `lineage` is a process and then those that it was forked from.
    pub fn code(
        &self,
        mut lineage: impl Iterator<Item = u32>,
        address: u64,
        time: u64,
    ) -> Option<Code<'_>> {
        let (pid, code) = lineage.find_map(|pid| Some((pid, self.code_in(pid, address, time)?)))?;
        let region = self.region_at(code.location.offset());
        if !code.bytes.is_empty() || !region.is_python() {
            return Some(code);
        }
        // Python copies one trampoline for every function, also in a child that was gone at once.
        let twin_in = |pid| {
            let lines = self.processes.get(&pid)?.lines.entries.iter();
            let mut twins = lines.map(|&(_, twin)| &self.regions[twin]);
            let twin = twins.find(|twin| twin.is_python() && twin.size() == region.size())?;
            let address = twin.addresses.start + (address - region.addresses.start);
            self.code_in(pid, address, time).filter(|twin| !twin.bytes.is_empty())
        };
        let twin = [pid].into_iter().chain(lineage).find_map(twin_in);
        Some(Code { bytes: twin.map_or(&[], |twin| twin.bytes), ..code })
    }

    /// V8's own code, and how far into its function the address is.
    pub fn builtin(
        &self,
        mut lineage: impl Iterator<Item = u32>,
        address: u64,
        time: u64,
    ) -> Option<(Code<'_>, u64)> {
        self.regions.first()?;
        let code = lineage.find_map(|pid| self.code_in(pid, address, time))?;
        let region = self.region_at(code.location.offset());
        let is_builtin = region.name.as_deref().is_some_and(is_v8s_own);
        is_builtin.then(|| (code, address - region.addresses.start))
    }

    fn code_in(&self, pid: u32, address: u64, time: u64) -> Option<Code<'_>> {
        let process = self.processes.get(&pid)?;
        let ProcessCode { loads, lines, copies, .. } = process;
        if let Some(load) = loads.latest(address, time).or_else(|| loads.next(address, time)) {
            let region = loads.entries[load].1;
            return Some(self.code_of(region, Some(region), address));
        }
        let copy = copies.next(address, time).or_else(|| copies.latest(address, time));
        let map_size = copy.map_or(u64::MAX, |copy| process.perf_map_sizes[copy]);
        let copy = copy.map(|copy| copies.entries[copy].1);
        if let Some(line) =
            lines.latest(address, map_size).or_else(|| lines.next(address, map_size))
        {
            return Some(self.code_of(lines.entries[line].1, copy, address));
        }
        let code = self.code_of(copy?, copy, address);
        let named =
            process.line_starts.get(process.line_starts.partition_point(|&start| start <= address));
        Some(Code {
            limit: code.limit.min(named.map_or(u64::MAX, |start| start - address)),
            ..code
        })
    }

    fn code_of(&self, function: usize, holder: Option<usize>, address: u64) -> Code<'_> {
        let Region { addresses, offset, .. } = &self.regions[function];
        let bytes = holder.map(|holder| &self.regions[holder]).and_then(|holder| {
            let (file, range) = holder.bytes.clone()?;
            self.files[file][range].get((address - holder.addresses.start) as usize..)
        });
        // A copy has zeros where the memory had been given back.
        let bytes = bytes.filter(|bytes| !bytes.starts_with(&[0; 8]));
        Code {
            location: Location::new(ImageId::JIT, offset + (address - addresses.start)),
            bytes: bytes.unwrap_or_default(),
            limit: addresses.end - address,
            patched: Some((addresses.start, holder.unwrap_or(function))),
        }
    }

    fn region_at(&self, offset: u64) -> &Region {
        &self.regions[self.regions.partition_point(|region| region.offset <= offset) - 1]
    }

    pub fn extent(&self, offset: u64) -> Extent {
        let region = self.region_at(offset);
        let role = match &region.name {
            _ if region.first_tier.is_some() => Role::Script,
            Some(name) => role_of(name.as_bytes()).unwrap_or(Role::Plain),
            None => Role::Unnamed,
        };
        let offsets = region.offset..region.offset + region.size();
        Extent { parent: region.first_tier, ..Extent::new(offsets, role) }
    }

    pub fn is_managed(&self, offset: u64) -> bool {
        self.region_at(offset).is_managed()
    }

    pub fn has_managed_code(&self) -> bool {
        self.regions.iter().any(Region::is_managed)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.regions.iter().filter_map(|region| region.name.clone())
    }

    pub fn name(&self, offset: u64) -> String {
        let region = self.region_at(offset);
        let address = region.addresses.start.wrapping_add(offset - region.offset);
        region.name.clone().unwrap_or_else(|| format!("[jit]+{address:#x}"))
    }
}

impl Region {
    fn is_python(&self) -> bool {
        self.name.as_deref().is_some_and(|name| name.starts_with("py::"))
    }

    fn is_managed(&self) -> bool {
        self.name.as_deref().is_some_and(|name| !is_v8s_own(name))
    }

    fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// A process, the path at which it wrote a file, and what that holds.
type JitFile = (u32, PathBuf, (Mmap, FileVersion));

pub(super) fn dumps(capture: &Capture, paths: &SearchPaths) -> Vec<JitFile> {
    let files = capture.history.tasks.spaces.files.iter();
    files
        .filter_map(|file| {
            Some((jitdump_owner(&file.path)?, file.path.clone(), find(paths, &file.path)?.1))
        })
        .collect()
}

pub(super) fn perf_maps(capture: &Capture, paths: &SearchPaths) -> Vec<JitFile> {
    let look_up = |pid| {
        let path = perf_map_path(pid);
        // What this machine has under that name has nothing to do with a self-contained recording.
        let (_, map) = find(paths, &path)
            .filter(|(found, _)| *found != path || !capture.is_self_contained())?;
        Some((pid, path, map))
    };
    capture
        .history
        .tasks
        .spaces
        .owners(|file| is_anonymous(&file.path))
        .into_iter()
        .filter_map(look_up)
        .collect()
}

fn find(paths: &SearchPaths, path: &Path) -> Option<(PathBuf, (Mmap, FileVersion))> {
    let mut candidates = paths.symfs.iter().map(|root| under(root, path)).chain([path.to_owned()]);
    candidates.find_map(|path| map_with_version(&path).ok().map(|file| (path, file)))
}
