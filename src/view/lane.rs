//! Runs one piece of work at a time, lets a few more wait, and says how far that one has got.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::http::{Refusal, Request};
use crate::parallel::lock;

/// The one that runs, those that wait, and those whose answers are being sent.
const MAX_REQUESTS: usize = 8;
/// How soon a waiting request notices that its client has left.
const GLANCE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Lane {
    requests: AtomicUsize,
    is_busy: Mutex<bool>,
    freed: Condvar,
    permille: AtomicU64,
}

/// A request's place in a lane.
pub struct Ticket<'a>(&'a Lane);

/// The right to work.
pub struct Shift<'a>(&'a Lane);

impl Lane {
    pub fn join(&self) -> Result<Ticket<'_>, Refusal> {
        let (ahead, ticket) = (self.requests.fetch_add(1, Ordering::Relaxed), Ticket(self));
        let reason = "too many requests are waiting already; try again when they are done";
        (ahead < MAX_REQUESTS)
            .then_some(ticket)
            .ok_or(Refusal("503 Service Unavailable", reason.into()))
    }

    /// Keeps all requests waiting, for work that they depend on.
    pub fn block(&self) {
        *lock(&self.is_busy) = true;
    }

    pub fn unblock(&self) {
        *lock(&self.is_busy) = false;
        self.permille.store(0, Ordering::Relaxed);
        self.freed.notify_all();
    }

    pub fn advance(&self, done: u64, total: u64) {
        self.permille.store(done.saturating_mul(1000) / total.max(1), Ordering::Relaxed);
    }

    /// The share of its current pass that is done. `None` while it is idle.
    pub fn progress(&self) -> Option<f64> {
        lock(&self.is_busy).then(|| self.permille.load(Ordering::Relaxed) as f64 / 1e3)
    }

    /// Waits until the lane is free, and takes it.
    pub fn wait(&self, request: &Request) -> Result<Shift<'_>, Refusal> {
        let mut is_busy = lock(&self.is_busy);
        while *is_busy {
            if !request.is_wanted() {
                return Err(Refusal::bad_request("the connection was closed before the answer"));
            }
            is_busy =
                self.freed.wait_timeout(is_busy, GLANCE).unwrap_or_else(PoisonError::into_inner).0;
        }
        *is_busy = true;
        Ok(Shift(self))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.0.unblock();
    }
}
