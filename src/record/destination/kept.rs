//! A finished snapshot on disk, and how much it deserves to stay there.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::budget::Charge;
use crate::record::code::Image;

/// The lowest goes first. The fields are compared in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub span: Option<Duration>,
    /// False for a snapshot that nobody asked for, in a recording that waits for triggers.
    pub is_wanted: bool,
    pub number: u32,
}

pub(super) struct Kept {
    pub path: PathBuf,
    pub rank: Rank,
    pub trace_bytes: u64,
    pub samples: u64,
    pub charge: Charge,
    /// Keeps the pool's copies counted for as long as this has links to them.
    pub _code: Vec<Arc<Image>>,
    pub is_evicted: AtomicBool,
}

impl Kept {
    /// It is deleted now, or when the command that is reading it has finished.
    pub fn evict(self: Arc<Self>) {
        self.is_evicted.store(true, Ordering::SeqCst);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if *self.is_evicted.get_mut() {
            // Under its own name it is whole or absent, wherever a kill may strike.
            let hidden = self.path.with_file_name(format!(".evicted-{}", self.rank.number));
            let _ = fs::rename(&self.path, &hidden).and_then(|()| fs::remove_dir_all(hidden));
        }
    }
}
