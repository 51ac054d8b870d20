//! What every pass over one selection of a recording shares: the workers and their blocks.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use rayon::ScopeFifo;

use super::index::Index;
use super::options::DecodeOptions;
use super::plan::{Chunk, Plan};
use super::recording::Recording;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::flow::{BlockCache, Detail, Graph, Tally, Trail};
use crate::parallel::{Spares, Stopwatch, Workers, cores, lock};
use crate::recording::Sample;
use crate::stack::MergeOrder;

/// Small enough for a chunk's events to stay in cache, and for a 4 MiB snapshot to keep 16 cores busy.
pub const DEFAULT_CHUNK_SIZE: usize = 128 << 10;

/// A chunk of every stream may wait for the stitch, so many streams share this many bytes.
const WAITING_TRACE: usize = 2 << 20;

/// Told how many bytes of trace are done, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Asked between chunks whether anybody still waits for the answer.
type IsWanted<'a> = &'a (dyn Fn() -> bool + Sync);

/// Where the CPU time goes. The first two are serial.
#[derive(Default)]
pub struct Stages {
    pub stitch: Stopwatch,
    pub join: Stopwatch,
    pub walk: Stopwatch,
    pub map: Stopwatch,
    pub write: Stopwatch,
}

type IndexBasis = (usize, Detail, Vec<bool>);

/// A decoder's index, for later decoders of the same recording.
pub struct SharedIndex(IndexBasis, Option<Arc<Index>>);

pub struct Decoder<'r> {
    pub recording: &'r Recording,
    pub selection: Selection,
    pub workers: Workers,
    pub detail: Detail,
    pub stages: Stages,
    pub(super) chunk_size: usize,
    pub(super) draws_cpus: bool,
    pub only_managed: bool,
    pub(super) progress: Progress<'r>,
    is_wanted: IsWanted<'r>,
    /// Once a pass has made it, or it has been read from the cache.
    pub(super) index: Mutex<Option<Arc<Index>>>,
    /// What the chains of a sampled recording lack, once they have been worked out.
    pub(super) sample_warnings: OnceLock<Vec<String>>,
    started: Instant,
    blocks: BlockCache<'r>,
    graphs: Spares<Graph<'r>>,
}

impl<'r> Decoder<'r> {
    pub fn new(
        recording: &'r Recording,
        options: &DecodeOptions,
        default_chunk_size: usize,
        progress: Progress<'r>,
    ) -> Result<Self> {
        let (started, capture) = (Instant::now(), &recording.capture);
        if options.only_managed && !recording.images.has_managed_code() {
            return Err(Error::Selection(
                "--frames managed leaves nothing, because the recording names no JIT code; record \
                 `node --perf-prof --interpreted-frames-native-stack` or `python -X perf`"
                    .into(),
            ));
        }
        let share_of_stream = (WAITING_TRACE / capture.streams.len().max(1)).max(4 << 10);
        let chunk_size =
            options.chunk_size.unwrap_or(default_chunk_size.min(share_of_stream)).max(1);
        let spans = capture.streams.iter().flat_map(|stream| &stream.spans);
        let chunks: usize = spans.map(|span| span.len().div_ceil(chunk_size.max(2 << 10))).sum();
        let most_tasks = chunks.max(capture.history.samples.len()).max(1);
        let detail = Detail { plumbing: options.show_plumbing, inlines: options.inlines };
        let workers = options.threads.unwrap_or_else(cores).clamp(1, most_tasks);
        Ok(Self {
            recording,
            selection: Selection::new(capture, options)?,
            workers: Workers::start(workers)?,
            detail,
            stages: Stages::default(),
            chunk_size,
            draws_cpus: options.by_cpu,
            only_managed: options.only_managed,
            progress,
            is_wanted: &|| true,
            index: Mutex::default(),
            sample_warnings: OnceLock::new(),
            started,
            blocks: BlockCache::new(capture, &recording.images, detail, workers),
            graphs: Spares::default(),
        })
    }

    /// All that an index depends on, besides the recording.
    fn index_basis(&self) -> IndexBasis {
        (self.chunk_size, self.detail, self.selection.uncut().needed)
    }

    pub fn shared_index(&self) -> SharedIndex {
        SharedIndex(self.index_basis(), lock(&self.index).clone())
    }

    /// Takes the index of another decoder of this recording, if that is the one it would make.
    pub fn with_index(self, SharedIndex(basis, index): &SharedIndex) -> Self {
        if *basis == self.index_basis() {
            lock(&self.index).clone_from(index);
        }
        self
    }

    /// Its passes fail as soon as `is_wanted` says no.
    pub fn only_while(self, is_wanted: IsWanted<'r>) -> Self {
        Self { is_wanted, ..self }
    }

    pub(super) fn check_wanted(&self) -> Result<()> {
        (self.is_wanted)().then_some(()).ok_or_else(|| Error::Selection("abandoned".into()))
    }

    /// One like this, for all threads and CPUs during `times`.
    fn for_everyone(&self, times: Option<RangeInclusive<u64>>, only_managed: bool) -> Result<Self> {
        let options = DecodeOptions {
            threads: Some(self.workers.count()),
            chunk_size: Some(self.chunk_size),
            times,
            show_plumbing: self.detail.plumbing,
            inlines: self.detail.inlines,
            only_managed,
            ..DecodeOptions::default()
        };
        let wide = Self::new(self.recording, &options, self.chunk_size, self.progress)?;
        Ok(wide.with_index(&self.shared_index()).only_while(self.is_wanted))
    }

    /// One for all threads and CPUs during the selected time, unless this is that already.
    pub fn widened(&self) -> Result<Option<Self>> {
        let times = Some(self.selection.selected.times.clone());
        let widen = || self.for_everyone(times, self.only_managed);
        (!self.selection.has_all_threads()).then(widen).transpose()
    }

    /// The same, with native frames too.
    pub fn widened_to_all_frames(&self) -> Result<Option<Self>> {
        let widen = || self.for_everyone(Some(self.selection.selected.times.clone()), false);
        (self.only_managed || !self.selection.has_all_threads()).then(widen).transpose()
    }

    /// One for the whole recording.
    pub fn unselective(&self) -> Result<Self> {
        self.for_everyone(None, self.only_managed)
    }

    /// The time since the recording began to be opened.
    pub fn seconds(&self) -> f64 {
        self.recording.opening_seconds + self.started.elapsed().as_secs_f64()
    }

    /// The selected samples, in time order.
    pub fn samples(&self) -> impl Iterator<Item = &'r Sample> {
        let samples = self.recording.capture.history.samples.iter();
        samples.filter(|sample| self.selection.has_sample(sample))
    }

    pub fn plan(&self, selection: &Selection, chunk_size: usize) -> Result<Plan> {
        Plan::new(&self.recording.capture, selection, chunk_size, &self.workers, &self.stages.walk)
    }

    /// For answers that need no stacks: walks just the selected trace. `work` runs on the workers,
    /// and `deliver` on this thread, in the plan's order, with the place of the next chunk.
    pub fn walk_selection<T: Send>(
        &self,
        selection: &Selection,
        chunk_size: usize,
        work: impl Fn(&Chunk, &Trail, &mut Graph<'r>, &mut Tally) -> T + Sync,
        mut deliver: impl FnMut(&Chunk, T, MergeOrder) -> Result<ControlFlow<()>>,
    ) -> Result<Tally> {
        let plan = self.plan(selection, chunk_size)?;
        let work = |number: usize, graph: &mut Graph<'r>| {
            let (chunk, mut tally) = (&plan.chunks[number], Tally::default());
            let trail = chunk.trail(&self.recording.capture, &selection.selected);
            (work(chunk, &trail, graph, &mut tally), tally)
        };
        let (numbers, mut tally) = (
            Vec::from_iter(0..plan.chunks.len()),
            plan.tally_heads(&self.recording.capture, selection),
        );
        self.workers.scope(|scope| -> Result<()> {
            for (number, (result, counted)) in self.walk_chunks(scope, &plan, &numbers, &work) {
                tally += counted;
                if deliver(&plan.chunks[number], result, plan.order_of(number + 1))?.is_break() {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(tally)
    }

    /// Then the chunks that wait for the stitch take much memory, and are worth packing.
    pub fn has_many_streams(&self) -> bool {
        self.recording.capture.streams.len() > 8
    }

    pub fn chunk_size(&self) -> usize {
        self.chunk_size
    }

    /// Gives the result of `work` for each of these chunks in turn, while the workers run ahead.
    pub(super) fn walk_chunks<'s, T: Send + 's>(
        &'s self,
        scope: &ScopeFifo<'s>,
        plan: &'s Plan,
        numbers: &'s [usize],
        work: &'s (impl Fn(usize, &mut Graph<'r>) -> T + Sync),
    ) -> impl Iterator<Item = (usize, T)> {
        let size = |number: &usize| plan.chunks[*number].offsets.len() as u64;
        let (mut done, total) = (0, numbers.iter().map(size).sum());
        let (mut queue, mut unstarted) = (self.workers.queue(), numbers.iter().copied());
        numbers.iter().map_while(move |number| {
            while !queue.is_full()
                && let Some(number) = unstarted.next()
            {
                let new_graph = move || Graph::new(&self.blocks);
                let walk = move || self.graphs.lend_or(new_graph, |graph| work(number, graph));
                queue.push(scope, move || self.stages.walk.time(walk));
            }
            let result = queue.pop()?;
            done += size(number);
            (self.progress)(done, total);
            Some((*number, result))
        })
    }
}
