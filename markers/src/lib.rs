//! Marks requests in an Intel PT trace, so that `ptrace-rs explain NAME` can say why one was slow.
//!
//! ```
//! use ptrace_rs_markers::{begin, end, instant, Marked};
//!
//! begin("checkout", 7);
//! instant("paid", 7);
//! end("checkout", 7); // on this thread or another
//!
//! let future = Marked::new("checkout", 8, async { /* ... */ });
//! ```
//!
//! A name must be a literal, because it is read from the program's file; 127 bytes of it count. An id
//! is any number that no other request of that name has at the time. Markers do nothing except on
//! x86-64 Linux.
#![deny(missing_docs, clippy::undocumented_unsafe_blocks)]

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

#[cfg(all(target_arch = "x86_64", target_os = "linux", not(miri)))]
mod write;

#[cfg(not(all(target_arch = "x86_64", target_os = "linux", not(miri))))]
mod write {
    pub fn mark(_header: u64, _id: u64) {}
}

#[derive(Clone, Copy)]
enum Kind {
    Begin,
    End,
    Instant,
    Suspend,
    Resume,
}

#[inline(always)]
fn mark(kind: Kind, name: &'static str, id: u64) {
    let fields = 0x5a << 57 | (kind as u64) << 54 | (name.len().min(127) as u64) << 47;
    write::mark(fields.wrapping_add(name.as_ptr() as u64), id);
}

/// A request begins.
#[inline]
pub fn begin(name: &'static str, id: u64) {
    mark(Kind::Begin, name, id);
}

/// It ends, on any thread.
#[inline]
pub fn end(name: &'static str, id: u64) {
    mark(Kind::End, name, id);
}

/// A moment. It belongs to the requests with that id, whatever their names.
#[inline]
pub fn instant(name: &'static str, id: u64) {
    mark(Kind::Instant, name, id);
}

/// This thread puts a request aside.
#[inline]
pub fn suspend(name: &'static str, id: u64) {
    mark(Kind::Suspend, name, id);
}

/// This thread takes a request up.
#[inline]
pub fn resume(name: &'static str, id: u64) {
    mark(Kind::Resume, name, id);
}

/// A future as one request, from its first poll until it is ready or dropped.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is polled"]
pub struct Marked<F> {
    future: F,
    request: Request,
}

/// Apart from the future, so that dropping it needs no pinning.
#[derive(Debug)]
struct Request {
    name: &'static str,
    id: u64,
    is_open: bool,
}

impl<F: Future> Marked<F> {
    /// Nothing is marked until the first poll.
    pub fn new(name: &'static str, id: u64, future: F) -> Self {
        Self { future, request: Request { name, id, is_open: false } }
    }
}

impl<F: Future> Future for Marked<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is only ever used pinned. `Marked` has no `Drop` of its own, is `Unpin`
        // only if `F` is, and gives no other access to it.
        let (future, request) = unsafe {
            let Self { future, request } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), request)
        };
        let was_open = std::mem::replace(&mut request.is_open, true);
        mark(if was_open { Kind::Resume } else { Kind::Begin }, request.name, request.id);
        let result = future.poll(context);
        request.is_open = result.is_pending();
        mark(if request.is_open { Kind::Suspend } else { Kind::End }, request.name, request.id);
        result
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.is_open {
            resume(self.name, self.id);
            end(self.name, self.id);
        }
    }
}
