//! Counts what a recording takes on disk, against `--max-disk`.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What file systems round a file or a folder up to.
pub(super) const BLOCK: u64 = 4096;
/// Allows for the folders that a file of code lies in.
pub(super) const PER_FILE: u64 = 8 * BLOCK;

#[derive(Clone)]
pub(super) struct Budget {
    limit: u64,
    used: Arc<AtomicU64>,
}

/// A part of the budget, which is given back when this is dropped.
pub(super) struct Charge {
    pub size: u64,
    used: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), used: Arc::default() }
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.used.load(Ordering::SeqCst))
    }

    /// For what is on the disk already.
    pub fn charge_anyway(&self, size: u64) -> Charge {
        self.used.fetch_add(size, Ordering::SeqCst);
        Charge { size, used: self.used.clone() }
    }

    pub fn charge(&self, size: u64) -> io::Result<Charge> {
        let add = |used: u64| used.checked_add(size).filter(|&sum| sum <= self.limit);
        match self.used.fetch_update(Ordering::SeqCst, Ordering::SeqCst, add) {
            Ok(_) => Ok(Charge { size, used: self.used.clone() }),
            Err(_) => Err(io::Error::other("it does not fit in --max-disk")),
        }
    }
}

impl Charge {
    /// For a file that stays for good.
    pub fn keep(mut self) {
        self.size = 0;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.size, Ordering::SeqCst);
    }
}

/// What deleting `path` would free: files that have other links are left out.
pub(super) fn disk_usage(path: &Path) -> u64 {
    let Ok(file) = path.symlink_metadata() else { return 0 };
    let own = file.blocks() * 512;
    if !file.is_dir() {
        return if file.nlink() == 1 { own } else { 0 };
    }
    let entries = path.read_dir().into_iter().flatten().flatten();
    own + entries.map(|entry| disk_usage(&entry.path())).sum::<u64>()
}
