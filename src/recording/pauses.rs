//! When the recorder had the trace turned off: for a pause, for a snapshot, or before it began.
//!
//! The packets cannot tell: a stop looks like an interrupt, and a start like the return from one.

use std::ops::Range;

use super::schedule::Schedule;
use super::tasks::ThreadId;

/// Events are switched one after another, so each end of a pause takes a while.
///
/// ```text
/// times.start          all_off          times.end
///      |-- stopping --|....|-- starting --|
/// ```
struct Pause {
    times: Range<u64>,
    /// The last moment at which every event was certainly off.
    all_off: u64,
}

#[derive(Default)]
pub struct Pauses {
    /// In time order. One that never ended lasts until `u64::MAX`.
    all: Vec<Pause>,
    breaks: u64,
}

impl Pauses {
    pub(super) fn stop(&mut self, time: u64) {
        if self.all.last().is_none_or(|last| last.times.end != u64::MAX) {
            self.all.push(Pause { times: time..u64::MAX, all_off: u64::MAX });
        }
    }

    pub(super) fn start(&mut self, began: u64, time: u64) {
        let open = self.all.pop_if(|pause| pause.times.end == u64::MAX);
        self.breaks += u64::from(open.is_some());
        let since = open.map(|pause| pause.times.start);
        let since = since.or(self.all.last().map(|earlier| earlier.times.end)).unwrap_or(0);
        self.all.push(Pause { times: since..time, all_off: began });
    }

    /// For a trace whose times are not the records'.
    pub(super) fn forget_times(&mut self) {
        self.all.clear();
    }

    /// How often the trace stopped and later went on.
    pub fn breaks(&self) -> u64 {
        self.breaks
    }

    fn overlapping(&self, times: Range<u64>) -> impl Iterator<Item = &Pause> {
        let first = self.all.partition_point(|pause| pause.times.end <= times.start);
        self.all[first..].iter().take_while(move |pause| pause.times.start <= times.end)
    }

    pub fn contains(&self, time: u64) -> bool {
        self.overlaps(time..time)
    }

    pub fn overlaps(&self, times: Range<u64>) -> bool {
        self.overlapping(times).next().is_some()
    }

    /// From when on a thread may have run unrecorded, if the trace shows nothing of it during
    /// `silence`, and then has it on `cpu`. A thread that slept through a pause has missed nothing.
    pub fn first_unrecorded(
        &self,
        schedule: &Schedule,
        thread: ThreadId,
        cpu: Option<u32>,
        silence: Range<u64>,
    ) -> Option<u64> {
        self.overlapping(silence.clone()).find_map(|pause| {
            let from = pause.times.start.max(silence.start);
            let to = pause.times.end.min(silence.end);
            // Short of that, its event was on at both ends, but another CPU's may have been off.
            let spans_pause = silence.start < pause.all_off && pause.all_off <= silence.end;
            let stays = schedule.stays_from(thread, from);
            let mut during = stays.iter().take_while(|stay| stay.times.start < to);
            match during.find(|stay| spans_pause || (cpu.is_some() && stay.cpu != cpu)) {
                Some(stay) => Some(stay.times.start.max(from)),
                // No record says that it ever left its CPU.
                None => (spans_pause && stays.is_empty()).then_some(from),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trace is stopped from 100 on, and started between 200 and 210. The thread ends on CPU 0.
    fn first_unrecorded(stays: &[(u64, u64, u32)], silence: Range<u64>) -> Option<u64> {
        let (mut pauses, mut schedule) = (Pauses::default(), Schedule::default());
        pauses.stop(100);
        pauses.start(200, 210);
        for &(start, end, cpu) in stays {
            schedule.arrive(start, Some(cpu), ThreadId(0));
            schedule.leave(end, Some(cpu), ThreadId(0), false);
        }
        pauses.first_unrecorded(&schedule, ThreadId(0), Some(0), silence)
    }

    #[test]
    fn only_a_thread_that_ran_during_a_pause_has_unrecorded_time() {
        assert_eq!(first_unrecorded(&[], 103..205), Some(103));
        assert_eq!(first_unrecorded(&[(0, 999, 0)], 103..205), Some(103));
        assert_eq!(first_unrecorded(&[(0, 50, 0), (150, 999, 0)], 45..205), Some(150));
        assert_eq!(first_unrecorded(&[(0, 50, 0), (300, 999, 0)], 45..305), None);
        // A system call that was over before this thread's event was stopped.
        assert_eq!(first_unrecorded(&[(0, 999, 0)], 101..102), None);
        assert_eq!(first_unrecorded(&[(0, 103, 1), (104, 999, 0)], 101..105), Some(101));
    }
}
