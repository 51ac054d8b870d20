//! Which kinds of packet and of record the trace was set up to have.

use super::format::pt_info;

// Bits of the event's config for which `AUXTRACE_INFO` has no mask.
/// Without it, the kernel traces branches whatever `BRANCH` says.
const PASS_THROUGH: u64 = 1;
const BRANCH: u64 = 1 << 13;
const NO_TNT: u64 = 1 << 55;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Branches {
    #[default]
    All,
    /// `notnt`: targets, but no outcomes, so the code cannot be followed.
    TargetsOnly,
    /// `branch=0`.
    None,
}

#[derive(Clone, Copy, Default, Hash)]
pub struct Settings {
    pub branches: Branches,
    pub has_tsc: bool,
    pub has_mtc: bool,
    pub has_cyc: bool,
    /// The kernel was asked for `SWITCH` or `SWITCH_CPU_WIDE` records.
    pub has_switch_records: bool,
}

impl Settings {
    /// `info` gives the words of `AUXTRACE_INFO`.
    pub(super) fn new(config: u64, info: impl Fn(usize) -> u64) -> Self {
        let branches = match config {
            _ if config & (PASS_THROUGH | BRANCH) == PASS_THROUGH => Branches::None,
            _ if config & NO_TNT != 0 => Branches::TargetsOnly,
            _ => Branches::All,
        };
        Self {
            branches,
            has_tsc: config & info(pt_info::TSC_MASK) != 0,
            has_mtc: config & info(pt_info::MTC_MASK) != 0,
            has_cyc: config & info(pt_info::CYC_MASK) != 0,
            has_switch_records: matches!(info(pt_info::SWITCH_SOURCE), 2 | 3),
        }
    }
}
