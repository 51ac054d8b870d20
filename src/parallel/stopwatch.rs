//! The time that all threads together spend on one stage.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::time::ClockId;

/// It reads each thread's CPU clock, so waiting for workers or for a core does not count. Nor
/// does what another stopwatch times meanwhile.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

thread_local! {
    /// The nanoseconds of this thread that stopwatches have counted.
    static COUNTED: Cell<u64> = const { Cell::new(0) };
}

fn thread_nanoseconds() -> u64 {
    let now = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    now.map_or(0, |now| std::time::Duration::from(now).as_nanos() as u64)
}

impl Stopwatch {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let uncounted = || thread_nanoseconds().saturating_sub(COUNTED.get());
        let start = uncounted();
        let result = work();
        let spent = uncounted().saturating_sub(start);
        COUNTED.set(COUNTED.get() + spent);
        self.0.fetch_add(spent, Ordering::Relaxed);
        result
    }

    pub fn seconds(&self) -> f64 {
        self.0.load(Ordering::Relaxed) as f64 / 1e9
    }
}
