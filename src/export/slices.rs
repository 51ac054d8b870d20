//! The timeline as values in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::calls::Names;
use crate::calls::{Category, FrameEvent, Track};
use crate::stack::Batch;

/// One box on the timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// The process id.
    pub pid: u32,
    /// The thread id.
    pub tid: u32,
    /// The demangled function, or a label in brackets such as `[system call]`.
    pub name: Arc<str>,
    /// How it is known.
    pub category: Category,
    /// How many slices it is nested in.
    pub depth: usize,
    /// Nanoseconds on perf's clock.
    pub start: u64,
    /// Nanoseconds on perf's clock.
    pub end: u64,
}

#[derive(Default)]
pub struct SliceCollector(BTreeMap<Track, Vec<FrameEvent>>);

impl SliceCollector {
    pub fn add(&mut self, batch: &Batch) {
        batch.visit_marks(|track, marks| self.0.entry(track).or_default().extend(marks));
    }

    /// By thread, then by start, with each parent before its children.
    pub fn finish(self, names: &Names) -> Vec<Slice> {
        let mut slices: Vec<Slice> = Vec::new();
        for (track, mut marks) in self.0 {
            let (pid, tid) = names.ids(track);
            let mut open = Vec::new();
            marks.sort_by_key(|mark| mark.time);
            for mark in marks {
                if let Some((name, category)) = mark.begins() {
                    let (start, depth) = (mark.time, open.len());
                    open.push(slices.len());
                    slices.push(Slice {
                        pid,
                        tid,
                        name: names.of(name),
                        category,
                        depth,
                        start,
                        end: start,
                    });
                } else {
                    debug_assert!(!open.is_empty(), "an end without a beginning");
                    open.pop().into_iter().for_each(|index| slices[index].end = mark.time);
                }
            }
            debug_assert!(open.is_empty(), "a slice without an end");
        }
        slices
    }
}
