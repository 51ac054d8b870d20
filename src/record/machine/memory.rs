//! Ring sizes that fit the locked-memory limit.

use nix::sys::resource::Resource;

use super::Obstacle;
use super::byte_size::{ByteSize, GIB, KIB, MIB};
use super::privileges::Privileges;
use crate::record::procfs::setting;
use crate::record::sys::{self, AuxMode, PAGE_SIZE};

/// Room for eight synchronisation points at their closest spacing.
const MIN_TRACE_RING: ByteSize = ByteSize(16 * KIB);
pub(crate) const MAX_TRACE_RING: ByteSize = ByteSize(2 * GIB);
const MIN_RECORD_RING: u64 = 16 * KIB;
const MAX_RECORD_RING: u64 = 512 * KIB;
/// Keeps the default from pinning gigabytes on a machine with hundreds of CPUs.
const MAX_DEFAULT_TOTAL: u64 = GIB;

impl ByteSize {
    /// The smallest ring that holds this much.
    pub fn rounded_for_ring(self) -> Self {
        Self(self.clamp(MIN_TRACE_RING, MAX_TRACE_RING).0.next_power_of_two())
    }
}

/// How many bytes of rings this user may map. `None` means no limit.
pub(crate) fn locked_memory_allowance(cpus: usize) -> Option<u64> {
    if Privileges::read().may_lock_any_amount() {
        return None;
    }
    let per_cpu = setting("/proc/sys/kernel/perf_event_mlock_kb");
    let per_cpu = per_cpu.and_then(|kb| kb.parse().ok()).unwrap_or(0) * KIB;
    let whole_pages = |bytes: u64| bytes - bytes % PAGE_SIZE as u64;
    let own_limit = sys::raise_limit(Resource::RLIMIT_MEMLOCK);
    (whole_pages(per_cpu) * cpus as u64).checked_add(whole_pages(own_limit))
}

#[derive(Clone, Copy)]
pub(crate) struct RingCounts {
    pub trace: usize,
    /// Rings of records, the one beside each trace ring included.
    pub records: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingSizes {
    pub trace: u64,
    pub records: u64,
}

impl RingSizes {
    pub fn preferred_trace_size(mode: AuxMode) -> u64 {
        match mode {
            AuxMode::Overwrite => 4 * MIB,
            AuxMode::Consume => 16 * MIB,
        }
    }

    /// The sizes to try, best first: those that fit the allowance, or else the smallest.
    ///
    /// More than one is needed because the user's other processes draw on the same allowance.
    pub fn candidates(
        requested: Option<ByteSize>,
        mode: AuxMode,
        counts: RingCounts,
        allowance: Option<u64>,
    ) -> Vec<Self> {
        let halving = |from: u64, to| {
            std::iter::successors(Some(from), move |&size| (size > to).then_some(size / 2))
        };
        let (mut sizes, limit): (Vec<_>, _) = match requested {
            Some(ByteSize(trace)) => {
                let records = halving(MAX_RECORD_RING, MIN_RECORD_RING);
                let sizes = records.map(|records| Self { trace, records });
                (sizes.collect(), u64::MAX)
            }
            None => {
                let traces = halving(Self::preferred_trace_size(mode), MIN_TRACE_RING.0);
                let sizes = traces.map(|trace| Self {
                    trace,
                    records: (trace / 4).clamp(MIN_RECORD_RING, MAX_RECORD_RING),
                });
                (sizes.collect(), MAX_DEFAULT_TOTAL)
            }
        };
        let limit = limit.min(allowance.unwrap_or(u64::MAX));
        let too_large = sizes.partition_point(|sizes| sizes.total(counts) > limit);
        sizes.split_off(too_large.min(sizes.len() - 1))
    }

    pub fn total(self, counts: RingCounts) -> u64 {
        self.trace * counts.trace as u64 + (self.records + PAGE_SIZE as u64) * counts.records as u64
    }

    pub fn over_limit(self, counts: RingCounts, cpus: usize) -> Obstacle {
        let needed = self.total(counts);
        let in_force = setting("/proc/sys/kernel/perf_event_mlock_kb");
        let in_force: u64 = in_force.and_then(|kb| kb.parse().ok()).unwrap_or(0);
        let per_cpu = needed.div_ceil(cpus as u64).next_multiple_of(PAGE_SIZE as u64);
        Obstacle::LockedMemory {
            needed: ByteSize(needed),
            allowed: ByteSize(locked_memory_allowance(cpus).unwrap_or(0)),
            // On top of what is allowed now, since other tracers may hold all of that.
            per_cpu_kb: in_force + per_cpu / KIB,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_as_people_type_them() {
        for text in ["4M", "4m", "4MiB", "4mb", "4096K", "4 M", "4194304"] {
            assert_eq!(text.parse(), Ok(ByteSize(4 << 20)), "{text}");
        }
        assert_eq!("1.5k".parse(), Ok(ByteSize(1536)));
        for text in ["", "M", "0", "-4M", "4X", "inf", "4é"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
        assert_eq!(ByteSize(3 << 20).rounded_for_ring().to_string(), "4 MiB");
        assert_eq!(ByteSize(1).rounded_for_ring().to_string(), "16 KiB");
    }

    #[test]
    fn the_default_shrinks_to_fit_and_a_request_does_not() {
        let counts = RingCounts { trace: 64, records: 128 };
        let stock_allowance = Some(64 * 516 * KIB + 8 * MIB);
        let best = |requested, allowance| {
            RingSizes::candidates(requested, AuxMode::Overwrite, counts, allowance)[0]
        };
        assert_eq!(best(None, None).trace, 4 * MIB);
        assert_eq!(best(None, stock_allowance).trace, 256 * KIB);
        let squeezed = best(Some(ByteSize(512 * KIB)), stock_allowance);
        assert_eq!((squeezed.trace, squeezed.records), (512 * KIB, 32 * KIB));
        assert_eq!(best(Some(ByteSize(GIB)), stock_allowance).trace, GIB);
    }
}
