//! Reads perf's clock, the time of day and the monotonic clock at one moment.

use std::io;

use nix::sys::prctl;
use nix::time::{ClockId, clock_gettime};

use super::attrs::EventKind;
use super::sys::{PAGE_SIZE, Ring};
use crate::recording::Clocks;
use crate::recording::format::entry;
use crate::recording::write::ImageStore;

pub(super) fn save_clocks(recording: &ImageStore) -> io::Result<()> {
    let Some(clocks) = read_clocks() else { return Ok(()) };
    recording.add(entry::CLOCKS.as_ref(), &serde_json::to_vec(&clocks)?[..])
}

/// No system call reads perf's clock, and only some machines convert the TSC to it. But every
/// record is stamped with it, and renaming this thread makes the kernel write a record.
fn read_clocks() -> Option<Clocks> {
    let kind = EventKind::mappings_and_threads();
    let event = kind.open_on_self(None).ok()?;
    let mut ring = Ring::map(&event, PAGE_SIZE).ok()?;
    let name = prctl::get_name().ok()?;
    let now = |clock| {
        clock_gettime(clock).ok().map(|time| std::time::Duration::from(time).as_nanos() as u64)
    };
    let attempt = |_| {
        let before = now(ClockId::CLOCK_MONOTONIC)?;
        prctl::set_name(&name).ok()?;
        let (unix_ns, after) = (now(ClockId::CLOCK_REALTIME)?, now(ClockId::CLOCK_MONOTONIC)?);
        let mut drained = Vec::new();
        ring.drain(&mut drained);
        let (perf_ns, half) =
            (kind.parser().records(&drained).last()?.id.time, (after - before) / 2);
        Some((
            half,
            Clocks {
                perf_ns,
                unix_ns: unix_ns.saturating_sub(half),
                monotonic_ns: Some(before + half),
            },
        ))
    };
    // The quickest attempt is the one that nothing interrupted.
    (0..5).filter_map(attempt).min_by_key(|&(half, _)| half).map(|(_, clocks)| clocks)
}
