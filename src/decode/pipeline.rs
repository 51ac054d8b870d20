//! Runs the chunks on a pool of workers, and hands their results on in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use rayon::{ScopeFifo, ThreadPool, ThreadPoolBuilder};

use super::Recording;
use super::options::DecodeOptions;
use super::plan::{Chunk, Plan};
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::flow::{Detail, Graph, Tally, Trail};
use crate::recording::Sample;
use crate::stack::{LAST_TURN, Turn};

/// Chunks under way per worker. It bounds memory, and is enough to keep workers from waiting.
const CHUNKS_PER_WORKER: usize = 3;

/// Told how many bytes of trace are done, and of how many.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

/// Time spent on one stage, by all threads together.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

impl Stopwatch {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    pub fn seconds(&self) -> f64 {
        self.0.load(Ordering::Relaxed) as f64 / 1e9
    }
}

pub struct Pipeline<'r> {
    pub recording: &'r Recording,
    pub selection: Selection,
    pub plan: Plan,
    started: Instant,
    /// Opening the recording, planning, and starting the workers.
    pub start_up_seconds: f64,
    pub walking: Stopwatch,
    pub pool: ThreadPool,
    pub detail: Detail,
    is_stopped: AtomicBool,
    idle_graphs: Mutex<Vec<Graph<'r>>>,
}

impl<'r> Pipeline<'r> {
    pub fn new(
        recording: &'r Recording,
        options: &DecodeOptions,
        default_chunk_size: usize,
    ) -> Result<Self> {
        let started = Instant::now();
        let selection = Selection::new(&recording.capture, options)?;
        let plan = Plan::new(
            &recording.capture,
            &selection,
            options.chunk_size.unwrap_or(default_chunk_size),
        )?;
        let capture = &recording.capture;
        let pieces =
            if capture.is_sampled() { capture.history.samples.len() } else { plan.chunks.len() };
        let threads = options.threads.unwrap_or_else(cores).clamp(1, pieces.max(1));
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .map_err(|cause| Error::Threads(cause.to_string()))?;
        Ok(Self {
            recording,
            selection,
            plan,
            started,
            start_up_seconds: recording.opening_seconds + started.elapsed().as_secs_f64(),
            walking: Stopwatch::default(),
            pool,
            detail: Detail { plumbing: options.show_plumbing, inlines: options.inlines },
            is_stopped: AtomicBool::new(false),
            idle_graphs: Mutex::default(),
        })
    }

    /// The time since the recording began to be opened.
    pub fn seconds(&self) -> f64 {
        self.recording.opening_seconds + self.started.elapsed().as_secs_f64()
    }

    /// Ends [`Self::run`] early, for a caller that has seen enough.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn resumed(self) -> Self {
        Self { is_stopped: AtomicBool::new(false), ..self }
    }

    /// The selected samples, in time order.
    pub fn samples(&self) -> impl Iterator<Item = &'r Sample> {
        self.recording
            .capture
            .history
            .samples
            .iter()
            .filter(|sample| self.selection.has_sample(sample))
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// Calls `work` on each chunk in parallel, and `deliver` on this thread, in the plan's order,
    /// with the turn of the next chunk. `deliver` may start more work, which is waited for.
    pub fn run<'s, T: Send + 's>(
        &'s self,
        progress: Progress,
        work: &'s (impl Fn(&Chunk, &Trail, &mut Graph<'r>, &mut Tally) -> T + Sync),
        mut deliver: impl FnMut(&Chunk, T, Turn, &ScopeFifo<'s>) -> Result<()>,
    ) -> Result<Tally> {
        let chunks = &self.plan.chunks;
        let total = chunks.iter().map(|chunk| chunk.offsets.len() as u64).sum();
        self.pool.in_place_scope_fifo(|scope| {
            let mut unstarted = chunks.iter();
            let mut under_way = VecDeque::new();
            let (mut tally, mut done) = (Tally::default(), 0);
            for (index, chunk) in chunks.iter().enumerate().take_while(|_| !self.is_stopped()) {
                let room = CHUNKS_PER_WORKER * self.pool.current_num_threads() - under_way.len();
                for chunk in unstarted.by_ref().take(room) {
                    let (sender, receiver) = crossbeam_channel::bounded(1);
                    // Nobody is listening after a failed write, and then the result does not matter.
                    scope.spawn_fifo(move |_| drop(sender.send(self.work_on(chunk, work))));
                    under_way.push_back(receiver);
                }
                // No result means that the worker panicked, which the scope passes on.
                let Some((result, counted)) =
                    under_way.pop_front().and_then(|receiver| receiver.recv().ok())
                else {
                    break;
                };
                tally += counted;
                deliver(
                    chunk,
                    result,
                    chunks.get(index + 1).map_or(LAST_TURN, Chunk::turn),
                    scope,
                )?;
                done += chunk.offsets.len() as u64;
                progress(done, total);
            }
            Ok(tally)
        })
    }

    fn work_on<T>(
        &self,
        chunk: &Chunk,
        work: impl Fn(&Chunk, &Trail, &mut Graph<'r>, &mut Tally) -> T,
    ) -> (T, Tally) {
        let Recording { capture, images, .. } = self.recording;
        let idle_graphs = || self.idle_graphs.lock().unwrap_or_else(PoisonError::into_inner);
        let mut graph =
            idle_graphs().pop().unwrap_or_else(|| Graph::new(capture, images, self.detail));
        let mut tally = Tally::default();
        let result = self.walking.time(|| {
            work(chunk, &chunk.trail(capture, &self.selection.scope), &mut graph, &mut tally)
        });
        idle_graphs().push(graph);
        (result, tally)
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
