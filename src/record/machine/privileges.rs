//! The settings and capabilities that decide what a user may trace.

use crate::record::procfs::{self, setting};

const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

#[derive(Clone, Copy)]
pub(super) struct Privileges {
    /// `kernel.perf_event_paranoid`.
    pub paranoid: i32,
    pub capabilities: u64,
}

impl Privileges {
    pub fn read() -> Self {
        let paranoid = setting("/proc/sys/kernel/perf_event_paranoid");
        Self {
            paranoid: paranoid.and_then(|level| level.parse().ok()).unwrap_or(2),
            capabilities: procfs::status(std::process::id()).map_or(0, |own| own.capabilities),
        }
    }

    fn has(self, capability: u32) -> bool {
        self.capabilities >> capability & 1 == 1
    }

    /// Levels above 2 are Debian's and Ubuntu's, and may refuse even CAP_PERFMON.
    pub fn overrides_paranoid(self) -> bool {
        self.has(CAP_SYS_ADMIN) || (self.has(CAP_PERFMON) && self.paranoid <= 2)
    }

    pub fn may_lock_any_amount(self) -> bool {
        self.has(CAP_IPC_LOCK) || self.paranoid < 0
    }
}
