//! The pool of worker threads, and queues of tasks whose results come back in order.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use rayon::prelude::*;
use rayon::{ScopeFifo, ThreadPool, ThreadPoolBuilder};

use super::stopwatch::Stopwatch;
use crate::error::{Error, Result};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Workers(ThreadPool);

impl Workers {
    pub fn start(count: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(count).build();
        pool.map(Self).map_err(|cause| Error::Threads(cause.to_string()))
    }

    /// Runs `lead` on this thread, and then waits for the tasks that it has started.
    pub fn scope<'s, R>(&self, lead: impl FnOnce(&ScopeFifo<'s>) -> R) -> R {
        self.0.in_place_scope_fifo(lead)
    }

    pub fn queue<T>(&self) -> Queue<T> {
        // Enough to keep workers from waiting for a slow task, and few enough to bound memory.
        Queue { results: VecDeque::new(), limit: 2 * self.0.current_num_threads() + 1 }
    }

    /// Works on all the items in parallel, and gives the results in their order.
    pub fn map<I: Send, T: Send>(
        &self,
        stage: &Stopwatch,
        items: Vec<I>,
        work: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        let work = |item| stage.time(|| work(item));
        self.0.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
    }
}

/// Tasks that are under way. They start in the order in which they were pushed.
pub struct Queue<T> {
    results: VecDeque<Receiver<T>>,
    limit: usize,
}

impl<T: Send> Queue<T> {
    /// The caller should then take a result before it pushes another task.
    pub fn is_full(&self) -> bool {
        self.results.len() >= self.limit
    }

    pub fn push<'s>(&mut self, scope: &ScopeFifo<'s>, task: impl FnOnce() -> T + Send + 's)
    where
        T: 's,
    {
        let (sender, receiver) = sync_channel(1);
        // Nobody is listening after a failure, and then the result does not matter.
        scope.spawn_fifo(move |_| drop(sender.send(task())));
        self.results.push_back(receiver);
    }

    /// Waits for the oldest task. `None` if there is none, or if it panicked, which the scope
    /// passes on.
    pub fn pop(&mut self) -> Option<T> {
        self.results.pop_front()?.recv().ok()
    }
}
