//! Copies of anonymous executable memory, which a recording keeps as files.

use std::path::{Path, PathBuf};

use super::format::entry;
use super::snapshots;

/// What the name of a copy's file says.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemoryCopy {
    pub pid: u32,
    pub time: u64,
    pub address: u64,
    /// How long the process's perf map was then. Later lines describe later code.
    pub perf_map_size: u64,
}

impl MemoryCopy {
    pub fn file_name(self) -> String {
        format!("{}-{}-{:x}-{}", self.pid, self.time, self.address, self.perf_map_size)
    }

    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.split('-');
        Some(Self {
            pid: parts.next()?.parse().ok()?,
            time: parts.next()?.parse().ok()?,
            address: u64::from_str_radix(parts.next()?, 16).ok()?,
            perf_map_size: parts.next()?.parse().ok()?,
        })
    }

    /// By process, and then by time.
    pub fn list(recording: &Path) -> Vec<(Self, PathBuf)> {
        let folders = snapshots::list(recording).into_iter().chain([recording.to_owned()]);
        let entries =
            folders.flat_map(|folder| folder.join(entry::MEMORY).read_dir()).flatten().flatten();
        let mut copies: Vec<_> = entries
            .filter_map(|file| Some((Self::parse(file.file_name().to_str()?)?, file.path())))
            .collect();
        copies.sort();
        copies
    }
}

/// Where a JIT lists its functions.
pub fn perf_map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// The process whose jitdump this is. A JIT maps the file to make it known.
pub fn jitdump_owner(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jit-")?.strip_suffix(".dump")?.parse().ok()
}

/// Whether a mapping's name is one that the kernel gives to memory with no file behind it.
pub fn is_anonymous(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    let marks =
        ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap]", "[stack"];
    name.is_empty() || marks.iter().any(|mark| name.starts_with(mark.as_bytes()))
}
