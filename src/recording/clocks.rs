//! One moment on several clocks, which lines the trace up with logs and with a JIT's records.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::format::entry;
use super::map_file;

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub struct Clocks {
    pub perf_ns: u64,
    pub unix_ns: u64,
    pub monotonic_ns: Option<u64>,
}

impl Clocks {
    pub(super) fn read(directory: &Path) -> Option<Self> {
        serde_json::from_slice(&map_file(&directory.join(entry::CLOCKS)).ok()?).ok()
    }

    pub fn unix_time(self, time: u64) -> u64 {
        self.unix_ns.wrapping_add(time.wrapping_sub(self.perf_ns))
    }

    /// In RFC 3339's form, in UTC.
    pub fn time_of_day(self, time: u64) -> String {
        humantime::format_rfc3339_nanos(UNIX_EPOCH + Duration::from_nanos(self.unix_time(time)))
            .to_string()
    }
}
