//! Draws samples as slices: each covers the time since the one before, while its thread ran.
//!
//! In a timeline, the frames that two samples share go on from one to the other, and the thread's
//! waits are drawn within those.
//!
//! ```text
//! |------------------------- main -------------------------|
//! |- parse -|  |- [off-CPU: blocked] -|----- compute ------|
//!           ^ sample                                       ^ sample
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use super::own_chain::Chain;
use crate::calls::{Category, FrameEvent, Label, Subject, Track};
use crate::image::ImageId;
use crate::recording::{Capture, Sample, ThreadId};
use crate::stack::{Batch, Cut};

#[derive(Default)]
struct Canvas {
    open: Chain,
    until: u64,
    /// The open frames are those in which the thread left its CPU.
    is_leaving: bool,
}

pub struct Painter<'a> {
    capture: &'a Capture,
    /// The main one.
    event: Option<&'a str>,
    /// For events that were sampled by count and not by time.
    usual_interval: u64,
    /// Whose waits are drawn, if any are.
    waits_of: Option<Cut>,
    threads: BTreeMap<ThreadId, Canvas>,
    /// When the drawing starts and ends.
    times: Option<(u64, u64)>,
}

impl<'a> Painter<'a> {
    pub fn new(capture: &'a Capture, samples: &[&Sample], waits_of: Option<Cut>) -> Self {
        const MILLISECOND: u64 = 1_000_000;
        let (mut last, event) = (BTreeMap::new(), capture.main_event());
        let mut samples = samples.iter().filter(|sample| Some(capture.event_name(sample)) == event);
        let mut intervals: Vec<u64> = (samples.clone())
            .filter_map(|sample| sample.time.checked_sub(last.insert(sample.thread, sample.time)?))
            .collect();
        intervals.sort_unstable();
        let median = intervals.get(intervals.len() / 2).copied().filter(|&median| median > 0);
        let stated = samples.next().and_then(|sample| stated_interval(capture, sample));
        let usual_interval = stated.or(median).unwrap_or(MILLISECOND);
        Self { capture, event, usual_interval, waits_of, threads: BTreeMap::new(), times: None }
    }

    /// Takes the samples in time order. One of a switch, beside the main event's, covers no time.
    pub fn add(&mut self, sample: &Sample, mut chain: Chain, batch: &mut Batch) {
        let (thread, capture) = (sample.thread, self.capture);
        let is_leaving = Some(capture.event_name(sample)) != self.event;
        if is_leaving {
            let is_kernel =
                |subject| matches!(subject, Subject::Function(at) if at.image() == ImageId::KERNEL);
            while chain.pop_if(|name| is_kernel(name.subject())).is_some() {}
        }
        let interval = stated_interval(capture, sample).filter(|_| !is_leaving);
        let interval = interval.unwrap_or(self.usual_interval);
        let mut canvas = self.threads.remove(&thread).unwrap_or_default();
        let end = match sample.time {
            0 => canvas.until.saturating_add(interval),
            time => time.max(canvas.until),
        };
        // Samples jitter, but one that is far too late shows that the thread did not run, or ran
        // where it is not sampled.
        let is_prompt =
            |since: u64, time: u64| time - since <= interval.saturating_add(interval / 2);
        let goes_on = canvas.until > 0
            && self.waits_of.as_ref().is_some_and(|cut| cut.cpus.is_empty())
            && !capture.history.pauses.overlaps(canvas.until..end);
        let is_continuous = goes_on || is_prompt(canvas.until, end);
        let shared =
            canvas.open.iter().zip(&chain).take_while(|(old, new)| is_continuous && old == new);
        let kept = shared.count();
        let waits = self.leave(thread, &mut canvas, kept, end, batch);

        let mut now = canvas.until;
        for (label, times) in waits {
            if goes_on && !is_prompt(now, times.start) {
                self.draw(thread, Label::Untraced, now..times.start, batch);
            }
            now = times.end;
            self.draw(thread, label, times, batch);
        }
        let mut start = if is_prompt(now, end) { now } else { end - interval };
        if goes_on && now < start {
            self.draw(thread, Label::Untraced, now..start, batch);
        }
        if is_leaving {
            start = end;
        }
        for &name in &chain[kept..] {
            let category = match name.subject() {
                Subject::Function(_) => Category::Inferred,
                Subject::Label(label) => label.category(),
            };
            batch.push(Track::Thread(thread), FrameEvent::begin(start, name, category));
        }
        self.threads.insert(thread, Canvas { open: chain, until: end, is_leaving });
        self.cover(start..end);
    }

    /// Ends all but the `kept` frames, and gives the waits until `end` that are still to be drawn.
    fn leave(
        &mut self,
        thread: ThreadId,
        canvas: &mut Canvas,
        kept: usize,
        end: u64,
        batch: &mut Batch,
    ) -> std::vec::IntoIter<(Label, Range<u64>)> {
        /// From the sample of a switch to its record.
        const LONGEST_SWITCH_NS: u64 = 100_000;
        let mut waits = self.waits(thread, canvas.until..end).into_iter();
        let is_own = |(_, times): &(_, Range<u64>)| times.start - canvas.until <= LONGEST_SWITCH_NS;
        if canvas.is_leaving
            && waits.as_slice().first().is_some_and(is_own)
            && let Some((label, times)) = waits.next()
        {
            canvas.until = times.end;
            self.draw(thread, label, times, batch);
        }
        for _ in &canvas.open[kept..] {
            batch.push(Track::Thread(thread), FrameEvent::cut(canvas.until));
        }
        waits
    }

    /// The selected ones, cut to `times`.
    fn waits(&self, thread: ThreadId, times: Range<u64>) -> Vec<(Label, Range<u64>)> {
        let history = &self.capture.history;
        let is_shown = |cut: &&Cut| {
            cut.has_track(Track::Thread(thread)) && history.tasks[thread].idle_on.is_none()
        };
        let Some(cut) = self.waits_of.as_ref().filter(is_shown) else { return Vec::new() };
        let (from, to) = (times.start.max(*cut.times.start()), times.end.min(*cut.times.end()));
        let stays = history.schedule.stays_from(thread, 0);
        let later = stays.partition_point(|stay| stay.times.end < from);
        let pairs =
            stays[later.saturating_sub(1)..].windows(2).take_while(|pair| pair[0].times.end < to);
        let waits = pairs.filter_map(|pair| {
            let (left, arrived) = (pair[0].times.end, pair[1].times.start);
            let times = left.max(from)..arrived.min(to);
            // Around a pause, switches may be missing.
            (!times.is_empty()
                && cut.has_cpu(pair[0].cpu)
                && !history.pauses.overlaps(left..arrived))
            .then_some((Label::off_cpu(pair[0].preempted), times))
        });
        waits.collect()
    }

    fn draw(&mut self, thread: ThreadId, label: Label, times: Range<u64>, batch: &mut Batch) {
        let begin = FrameEvent::begin(times.start, label.into(), label.category());
        batch.push(Track::Thread(thread), begin);
        batch.push(Track::Thread(thread), FrameEvent::end(times.end));
        self.cover(times);
    }

    fn cover(&mut self, Range { start, end }: Range<u64>) {
        let (first, last) = self.times.unwrap_or((start, end));
        self.times = Some((first.min(start), last.max(end)));
    }

    /// Gives when the drawing starts and ends.
    pub fn finish(mut self, batch: &mut Batch) -> Option<(u64, u64)> {
        for thread in self.capture.history.tasks.ids() {
            let mut canvas = self.threads.remove(&thread).unwrap_or_default();
            for (label, times) in self.leave(thread, &mut canvas, 0, u64::MAX, batch) {
                self.draw(thread, label, times, batch);
            }
        }
        self.times
    }
}

fn stated_interval(capture: &Capture, sample: &Sample) -> Option<u64> {
    const SECOND: u64 = 1_000_000_000;
    match (capture.event_name(sample), capture.events[sample.event].frequency()) {
        ("cpu-clock" | "task-clock", _) if sample.period > 1 => Some(sample.period.min(SECOND)),
        (_, Some(frequency @ 1..)) => Some(SECOND / frequency),
        _ => None,
    }
}
