//! The settings and capabilities that decide what a user may trace.

use std::os::unix::fs::MetadataExt;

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

/// perf events and locked memory heed only the capabilities that are held in the first namespace.
fn is_in_user_namespace() -> bool {
    const PROC_USER_INIT_INO: u64 = 0xefff_fffd;
    std::fs::metadata("/proc/self/ns/user").is_ok_and(|own| own.ino() != PROC_USER_INIT_INO)
}

impl Privileges {
    pub fn read() -> Self {
        let paranoid = setting("/proc/sys/kernel/perf_event_paranoid");
        let own = procfs::status(std::process::id()).ok();
        Self {
            paranoid: paranoid.and_then(|level| level.parse().ok()).unwrap_or(2),
            capabilities: own.filter(|_| !is_in_user_namespace()).map_or(0, |own| own.capabilities),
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
