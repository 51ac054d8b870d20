//! Decides which breakpoint hits fire.

use std::collections::HashMap;
use std::time::Duration;

/// What a breakpoint is for. One address may serve several purposes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Purposes {
    pub fires: bool,
    pub starts_span: bool,
    pub stops_span: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum HitOutcome {
    Ignore,
    Fire,
    SlowSpan(Duration),
}

pub(super) struct Judge {
    slower_than: Duration,
    /// When each thread last passed the start. A start with no stop is replaced by the next.
    started: HashMap<u32, u64>,
}

impl Judge {
    pub fn new(slower_than: Duration) -> Self {
        Self { slower_than, started: HashMap::new() }
    }

    /// Each thread's hits must come in order of time.
    pub fn judge(&mut self, purposes: Purposes, tid: u32, time: u64) -> HitOutcome {
        let start = purposes.stops_span.then(|| self.started.remove(&tid)).flatten();
        if purposes.starts_span {
            self.started.insert(tid, time);
        }
        match start.map(|start| Duration::from_nanos(time.saturating_sub(start))) {
            Some(span) if span > self.slower_than => HitOutcome::SlowSpan(span),
            _ if purposes.fires => HitOutcome::Fire,
            _ => HitOutcome::Ignore,
        }
    }

    /// After missed hits, an open start may belong to an earlier request and fake a slow one.
    pub fn forget_open_spans(&mut self) {
        self.started.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Purposes = Purposes { fires: false, starts_span: true, stops_span: false };
    const STOP: Purposes = Purposes { fires: false, starts_span: false, stops_span: true };
    const BOTH: Purposes = Purposes { fires: false, starts_span: true, stops_span: true };

    fn slow_spans(hits: &[(Purposes, u32, u64)]) -> Vec<(u64, u128)> {
        let mut judge = Judge::new(Duration::from_nanos(50));
        let slow = |&(purposes, tid, time)| match judge.judge(purposes, tid, time) {
            HitOutcome::SlowSpan(span) => Some((time, span.as_nanos())),
            _ => None,
        };
        hits.iter().filter_map(slow).collect()
    }

    #[test]
    fn spans_pair_up_within_a_thread() {
        let interleaved = [(START, 1, 0), (START, 2, 60), (STOP, 2, 70), (STOP, 1, 80)];
        assert_eq!(slow_spans(&interleaved), [(80, 80)]);
        let unpaired =
            [(STOP, 1, 99), (START, 1, 100), (START, 1, 200), (STOP, 1, 250), (STOP, 1, 400)];
        assert_eq!(slow_spans(&unpaired), []);
    }

    #[test]
    fn one_place_as_both_ends_times_a_loop() {
        assert_eq!(slow_spans(&[(BOTH, 1, 100), (BOTH, 1, 140), (BOTH, 1, 200)]), [(200, 60)]);
    }
}
