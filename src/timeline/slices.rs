//! The timeline as values in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::calls::{Category, Consumer, FrameEvent, Name, Names, Needs, Run, Track};
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Halt, Recording, Stats};
use crate::error::Result;
use crate::stack::Joiner;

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

/// Passes the events on as they are.
struct Events(Needs);

impl Consumer for Events {
    type Part = Vec<Vec<FrameEvent>>;

    fn needs(&self) -> Needs {
        self.0
    }

    fn wants_time_between_samples(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Self::Part {
        vec![run.events.clone()]
    }

    fn join(&self, earlier: &mut Self::Part, mut later: Self::Part) {
        earlier.append(&mut later);
    }
}

/// Pairs beginnings with their ends.
struct SliceMaker<'a> {
    names: Names<'a>,
    texts: FxHashMap<Name, Arc<str>>,
    /// Each with its number.
    open: BTreeMap<Track, Vec<(u64, Slice)>>,
    begun: u64,
}

impl<'a> SliceMaker<'a> {
    fn new(recording: &'a Recording) -> Self {
        Self {
            names: recording.names(),
            texts: FxHashMap::default(),
            open: BTreeMap::new(),
            begun: 0,
        }
    }

    /// Gives `visit` each slice that ends, with how many began before it.
    fn add(&mut self, track: Track, runs: Vec<Vec<FrameEvent>>, mut visit: impl FnMut(u64, Slice)) {
        let ((pid, tid), open) = (self.names.ids(track), self.open.entry(track).or_default());
        for event in runs.into_iter().flatten() {
            if let Some((name, category)) = event.begins() {
                let name = self.texts.entry(name).or_insert_with(|| self.names.of(name)).clone();
                let (start, depth) = (event.time, open.len());
                open.push((
                    self.begun,
                    Slice { pid, tid, name, category, depth, start, end: start },
                ));
                self.begun += 1;
            } else if let Some((number, slice)) = open.pop() {
                visit(number, Slice { end: event.time, ..slice });
            }
        }
    }
}

impl Recording {
    /// Decodes the recording into memory: by thread, then by start, each parent before its children.
    ///
    /// This takes about 100 bytes per slice. [`Self::for_each_slice`] and [`Self::write_timeline`]
    /// need little memory for a recording of any size.
    pub fn slices(&self, options: &DecodeOptions) -> Result<(Vec<Slice>, Stats)> {
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        let consumed = decoder.consume(&Events(Needs::default()))?;
        let (mut maker, mut slices) = (SliceMaker::new(self), Vec::new());
        for (track, runs) in consumed.parts {
            maker.add(track, runs, |number, slice| {
                slices.resize(slices.len().max(number as usize + 1), None);
                slices[number as usize] = Some(slice);
            });
        }
        let stats = Stats { slices: maker.begun, ..consumed.stats };
        Ok((slices.into_iter().map_while(|slice| slice).collect(), stats))
    }

    /// Gives `visit` every slice, at any depth, in memory that does not grow with the recording.
    ///
    /// It is called on this thread. Each thread's slices come as they end, so children come before
    /// their parent; different threads' are interleaved. The first visit of a recording decodes it
    /// twice, since a trace shows some callers only when they are returned to.
    ///
    /// ```no_run
    /// # use ptrace_rs::{DecodeOptions, OpenOptions, Recording};
    /// let recording = Recording::open("perf.data", &OpenOptions::default())?;
    /// let mut slow_allocations = 0;
    /// recording.for_each_slice(&DecodeOptions::default(), |slice| {
    ///     slow_allocations += u64::from(&*slice.name == "malloc" && slice.end - slice.start > 1000);
    /// })?;
    /// # Ok::<(), ptrace_rs::Error>(())
    /// ```
    pub fn for_each_slice(
        &self,
        options: &DecodeOptions,
        mut visit: impl FnMut(Slice),
    ) -> Result<Stats> {
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        let mut maker = SliceMaker::new(self);
        let mut after_join = |joiner: &mut Joiner<Vec<Vec<FrameEvent>>>| {
            for (track, runs) in joiner.parts().filter(|(_, runs)| !runs.is_empty()) {
                maker.add(track, std::mem::take(runs), |_, slice| visit(slice));
            }
            Ok(())
        };
        let events = Events(Needs { callers: true, work: false });
        let consumed = decoder.try_consume(&events, true, None, &mut after_join);
        Ok(Stats { slices: maker.begun, ..consumed.map_err(Halt::into_error)?.stats })
    }
}
