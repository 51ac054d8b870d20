//! What a caller can choose.

use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Where to look for the code that ran, before the recording's own directories, perf's `~/.debug`
/// and the recorded paths. Every file is checked against its recorded build id.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Directories that stand for the recording machine's `/`.
    pub symfs: Vec<PathBuf>,
    /// Directories laid out as perf's build-id cache.
    pub build_id_dirs: Vec<PathBuf>,
    /// A directory with `kcore` and `kallsyms`.
    pub kcore_dir: Option<PathBuf>,
    /// The kernel's ELF file, for want of a kcore.
    pub vmlinux: Option<PathBuf>,
}

/// How much of a recording to decode, and how. An empty selection selects everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// Worker threads, by default one per core. The result does not depend on it.
    pub threads: Option<usize>,
    /// Bytes of trace per piece of work, rounded up to a PSB. The slices do not depend on it.
    pub chunk_size: Option<usize>,
    /// Only these processes.
    pub pids: Vec<u32>,
    /// Only these threads.
    pub tids: Vec<u32>,
    /// Only these CPUs.
    pub cpus: Vec<u32>,
    /// Only these times, in nanoseconds on perf's clock.
    pub times: Option<RangeInclusive<u64>>,
    /// Give PLT entries, thunks and `.cold` parts slices of their own.
    pub show_plumbing: bool,
    /// Add a track per CPU that shows which thread ran.
    pub by_cpu: bool,
    /// Give inlined functions slices of their own, where there is debug information.
    pub inlines: bool,
    /// Leave out the frames of all code that no JIT has named.
    pub(crate) only_managed: bool,
}
