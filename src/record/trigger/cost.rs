//! Measures what a hit of a breakpoint costs on this machine: a few microseconds, or many more in a
//! virtual machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::probes::Purposes;
use crate::record::attrs::EventKind;
use crate::record::sys::{PAGE_SIZE, Ring};
use crate::record::trigger_notice::{BreakpointLoad, TriggerNotice};

/// A round's samples fit in a ring of one page.
const HITS_PER_ROUND: u32 = 16;
const ROUNDS: usize = 8;
/// From this share on, the cost is worth a message.
const LARGE_PERCENT: u32 = 10;

/// Zero if it was not measured.
#[derive(Clone, Copy, Default)]
pub(super) struct HitCost {
    pub quiet: Duration,
    /// Of a hit that also wakes the recorder.
    pub waking: Duration,
}

impl HitCost {
    pub fn measure() -> Option<Self> {
        Some(Self { quiet: time_one_hit(false)?, waking: time_one_hit(true)? })
    }

    pub fn of(self, purposes: Purposes) -> Duration {
        if purposes.wakes_recorder() { self.waking } else { self.quiet }
    }

    pub fn compared_to(self, limit: Duration) -> Option<TriggerNotice> {
        let cost = self.quiet + self.waking;
        let is_large = !limit.is_zero() && cost * (100 / LARGE_PERCENT) >= limit;
        is_large.then_some(TriggerNotice::CostNearLimit { cost, limit })
    }
}

pub(super) fn is_heavy(load: &BreakpointLoad) -> bool {
    /// Less than this is no load, however briefly the target has run.
    const NOTICEABLE: Duration = Duration::from_millis(1);
    load.cost >= NOTICEABLE && !load.cpu_time.is_zero() && load.percent() >= LARGE_PERCENT.into()
}

/// The fastest round counts, since an interruption only ever adds time.
fn time_one_hit(wakes: bool) -> Option<Duration> {
    #[inline(never)]
    fn bait() {
        black_box("a body that no other function has, to measure a breakpoint on");
    }
    let bait: fn() = black_box(bait);
    let mut kind = EventKind::breakpoint_with_stack(bait as usize as u64);
    kind.attr.wakeup_events = wakes.into();
    let event = kind.open_on_self(None).ok()?;
    let mut ring = Ring::map(&event, PAGE_SIZE).ok()?;
    let time_round = |_| {
        let start = Instant::now();
        (0..HITS_PER_ROUND).for_each(|_| bait());
        let elapsed = start.elapsed();
        ring.drain(&mut Vec::new());
        elapsed / HITS_PER_ROUND
    };
    (0..ROUNDS).map(time_round).min()
}
