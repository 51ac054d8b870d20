//! Draws samples as slices: each covers the time since the one before, while its thread ran.

use std::collections::BTreeMap;

use super::own_chain::Chain;
use crate::calls::{Category, FrameEvent, Subject, Track};
use crate::recording::{Capture, Sample, ThreadId};
use crate::stack::Batch;

#[derive(Default)]
struct Canvas {
    open: Chain,
    until: u64,
}

pub struct Painter<'a> {
    capture: &'a Capture,
    /// For events that were sampled by count and not by time.
    usual_interval: u64,
    threads: BTreeMap<ThreadId, Canvas>,
    /// When the drawing starts and ends.
    pub times: Option<(u64, u64)>,
}

impl<'a> Painter<'a> {
    pub fn new(capture: &'a Capture, samples: &[&Sample]) -> Self {
        const MILLISECOND: u64 = 1_000_000;
        let mut last = BTreeMap::new();
        let mut intervals: Vec<u64> = samples
            .iter()
            .filter_map(|sample| sample.time.checked_sub(last.insert(sample.thread, sample.time)?))
            .collect();
        intervals.sort_unstable();
        let usual_interval = intervals
            .get(intervals.len() / 2)
            .copied()
            .filter(|&median| median > 0)
            .unwrap_or(MILLISECOND);
        Self { capture, usual_interval, threads: BTreeMap::new(), times: None }
    }

    fn interval(&self, sample: &Sample) -> u64 {
        const SECOND: u64 = 1_000_000_000;
        match (self.capture.event_name(sample), self.capture.events[sample.event].frequency()) {
            ("cpu-clock" | "task-clock", _) if sample.period > 1 => sample.period.min(SECOND),
            (_, Some(frequency @ 1..)) => SECOND / frequency,
            _ => self.usual_interval,
        }
    }

    /// Takes the samples in time order.
    pub fn add(&mut self, sample: &Sample, chain: Chain, batch: &mut Batch) {
        let (track, interval) = (Track::Thread(sample.thread), self.interval(sample));
        let canvas = self.threads.entry(sample.thread).or_default();
        let end = if sample.time == 0 {
            canvas.until.saturating_add(interval)
        } else {
            sample.time.max(canvas.until)
        };
        // Samples jitter, but one that is far too late shows that the thread did not run.
        let is_continuous = end - canvas.until <= interval.saturating_add(interval / 2);
        let start = if is_continuous { canvas.until } else { end - interval };
        let kept = canvas
            .open
            .iter()
            .zip(&chain)
            .take_while(|(old, new)| is_continuous && old == new)
            .count();
        canvas.open[kept..].iter().for_each(|_| batch.push(track, FrameEvent::cut(canvas.until)));
        for &name in &chain[kept..] {
            let category = match name.subject() {
                Subject::Function(_) => Category::Inferred,
                Subject::Label(label) => label.category(),
            };
            batch.push(track, FrameEvent::begin(start, name, category));
        }
        *canvas = Canvas { open: chain, until: end };
        self.times = Some(
            self.times.map_or((start, end), |(first, last)| (first.min(start), last.max(end))),
        );
    }

    pub fn finish(self, batch: &mut Batch) {
        for (&thread, canvas) in &self.threads {
            canvas
                .open
                .iter()
                .for_each(|_| batch.push(Track::Thread(thread), FrameEvent::cut(canvas.until)));
        }
    }
}
