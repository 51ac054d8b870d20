//! The time that all threads together spend on one stage.

use std::sync::atomic::{AtomicU64, Ordering};

use nix::time::ClockId;

/// It reads each thread's CPU clock, so waiting for workers or for a core does not count.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

fn thread_nanoseconds() -> u64 {
    let now = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    now.map_or(0, |now| std::time::Duration::from(now).as_nanos() as u64)
}

impl Stopwatch {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = thread_nanoseconds();
        let result = work();
        self.0.fetch_add(thread_nanoseconds().saturating_sub(start), Ordering::Relaxed);
        result
    }

    pub fn seconds(&self) -> f64 {
        self.0.load(Ordering::Relaxed) as f64 / 1e9
    }
}
