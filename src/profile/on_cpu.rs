//! Gives a consumer each thread's calls on a clock that stands still while the thread is off its CPU.

use std::collections::BTreeMap;

use crate::calls::{Consumer, FrameEvent, Label, Name, Needs, Run, Track};
use crate::waits::Waits;

struct Stop {
    start: u64,
    end: u64,
    /// The length of the earlier stops.
    before: u64,
}

pub struct OnCpuClocks(BTreeMap<Track, Vec<Stop>>);

impl OnCpuClocks {
    pub fn new(waits: &Waits) -> Self {
        let mut clocks = BTreeMap::<Track, Vec<Stop>>::new();
        for (thread, wait) in waits.absences() {
            let stops = clocks.entry(Track::Thread(thread)).or_default();
            let before = stops.last().map_or(0, |last| last.before + (last.end - last.start));
            stops.push(Stop { start: wait.start, end: wait.end, before });
        }
        Self(clocks)
    }

    /// The run without its waits, and with just what a profile needs.
    fn retime(run: &Run, stops: &[Stop]) -> Run {
        let labels = [Label::Blocked, Label::Preempted].map(Name::from);
        let begins_wait =
            |event: &FrameEvent| event.begins().is_some_and(|(name, _)| labels.contains(&name));
        let mut retimed = Run::new(run.track, run.id);
        retimed.work = run.work.as_ref().map(|work| Vec::with_capacity(work.len()));
        let mut is_waiting = run.stack.last().is_some_and(begins_wait);
        let first = run.events.first().map_or(0, |event| event.time);
        let mut begun = stops.partition_point(|stop| stop.start <= first);
        for (index, event) in run.events.iter().enumerate() {
            retimed.trailing_work += run.work.as_ref().map_or(0, |work| work[index].into());
            if std::mem::replace(&mut is_waiting, begins_wait(event)) || is_waiting {
                continue;
            }
            begun += stops[begun..].iter().take_while(|stop| stop.start <= event.time).count();
            let lost = stops[..begun].last().map_or(0, |stop| {
                stop.before + event.time.clamp(stop.start, stop.end) - stop.start
            });
            retimed.push(FrameEvent { time: event.time.saturating_sub(lost), ..*event });
        }
        retimed.trailing_work += run.trailing_work;
        retimed
    }
}

/// The consumer must need no callers. Without clocks, all passes as it is.
pub struct OnCpu<'a, C>(pub Option<&'a OnCpuClocks>, pub &'a C);

impl<C: Consumer> Consumer for OnCpu<'_, C> {
    type Part = C::Part;

    fn needs(&self) -> Needs {
        self.1.needs()
    }

    /// A parked call's duration is on the wall clock.
    fn wants_stints(&self) -> bool {
        self.0.is_none() && self.1.wants_stints()
    }

    fn map(&self, run: &Run) -> C::Part {
        match self.0.and_then(|clocks| clocks.0.get(&run.track)) {
            Some(stops) => self.1.map(&OnCpuClocks::retime(run, stops)),
            None => self.1.map(run),
        }
    }

    fn join(&self, earlier: &mut C::Part, later: C::Part) {
        self.1.join(earlier, later);
    }
}
