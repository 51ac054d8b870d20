//! The worker threads, and queues of tasks whose results come back in order.
//!
//! The thread that leads is one of the workers: it runs tasks whenever it would have to wait. So
//! one thread means one, and no core is shared.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};

use rayon::{ScopeFifo, ThreadPool, ThreadPoolBuilder};

use super::spares::lock;
use super::stopwatch::Stopwatch;
use crate::error::{Error, Result};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Workers {
    pool: ThreadPool,
    /// The workers besides the leading thread.
    others: usize,
}

impl Workers {
    pub fn start(count: usize) -> Result<Self> {
        let others = count.saturating_sub(1);
        let pool = ThreadPoolBuilder::new().num_threads(others.max(1)).build();
        Ok(Self { pool: pool.map_err(|cause| Error::Threads(cause.to_string()))?, others })
    }

    /// Runs `lead` on this thread, and then waits for the tasks that it has started.
    pub fn scope<'s, R>(&self, lead: impl FnOnce(&ScopeFifo<'s>) -> R) -> R {
        self.pool.in_place_scope_fifo(lead)
    }

    pub fn count(&self) -> usize {
        self.others + 1
    }

    pub fn queue<'s, T>(&self) -> Queue<'s, T> {
        Queue { unstarted: Arc::default(), results: VecDeque::new(), others: self.others }
    }

    /// Works on all the items in parallel, and gives the results in their order.
    pub fn map<I: Send, T: Send>(
        &self,
        stage: &Stopwatch,
        items: Vec<I>,
        work: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        let work = &work;
        self.scope(|scope| {
            let mut queue = self.queue();
            for item in items {
                queue.push(scope, move || stage.time(|| work(item)));
            }
            std::iter::from_fn(|| queue.pop()).collect()
        })
    }
}

type Tasks<'s> = Mutex<VecDeque<Box<dyn FnOnce() + Send + 's>>>;

/// False if there was no task.
fn run_oldest(tasks: &Tasks) -> bool {
    let task = lock(tasks).pop_front();
    task.map(|task| task()).is_some()
}

/// Tasks that are under way. They start in the order in which they were pushed.
pub struct Queue<'s, T> {
    unstarted: Arc<Tasks<'s>>,
    results: VecDeque<Receiver<T>>,
    others: usize,
}

impl<'s, T: Send + 's> Queue<'s, T> {
    /// The caller should then take a result before it pushes another task. The limit is enough to
    /// keep the others busy while the leading thread runs a task, and low enough to bound memory.
    pub fn is_full(&self) -> bool {
        self.results.len() > 3 * self.others
    }

    pub fn push(&mut self, scope: &ScopeFifo<'s>, task: impl FnOnce() -> T + Send + 's) {
        let (sender, receiver) = sync_channel(1);
        // Nobody is listening after a failure, and then the result does not matter.
        lock(&self.unstarted).push_back(Box::new(move || drop(sender.send(task()))));
        self.results.push_back(receiver);
        if self.others > 0 {
            let tasks = self.unstarted.clone();
            scope.spawn_fifo(move |_| _ = run_oldest(&tasks));
        }
    }

    /// Gives the oldest task's result. `None` if there is no task, or if it panicked, which the
    /// scope passes on.
    pub fn pop(&mut self) -> Option<T> {
        let oldest = self.results.pop_front()?;
        loop {
            if let Ok(result) = oldest.try_recv() {
                return Some(result);
            }
            if !run_oldest(&self.unstarted) {
                return oldest.recv().ok();
            }
        }
    }
}
