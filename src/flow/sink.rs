//! Where a walk's findings go.

use std::convert::Infallible;

use super::event::{Branch, Event, Instructions, Transfer};
use crate::image::{Location, ScopeId};

/// Receives the walk. Times are nanoseconds, and never fall within a segment.
pub trait FlowSink<'code> {
    /// Whether to call [`Self::run`] and [`Self::branch`], which slows the walk down.
    const DETAILED: bool = false;

    /// Whether to call [`Self::count`].
    const COUNTS: bool = false;
    /// Whether to say which inlined function each block is in.
    const SCOPES: bool = false;

    fn event(&mut self, time: u64, event: Event);

    /// Lets the walk use its fast loop, which says nothing of instructions and branches.
    fn fast_sink(&mut self) -> Option<impl FastSink> {
        None::<Infallible>
    }

    /// This many more instructions have run. It is told before each event.
    fn count(&mut self, _instructions: u64) {}

    /// Whether [`Self::enter_scope`] would be no news.
    fn is_in_scope(&self, _scope: ScopeId) -> bool {
        true
    }

    fn enter_scope(&mut self, _time: u64, _scope: ScopeId) {}

    fn run(&mut self, _time: u64, _run: Instructions<'code>) {}

    fn branch(&mut self, _time: u64, _branch: Branch) {}
}

/// A sink while the fast loop runs. Each method must do just what the event for it would do.
///
/// The loop keeps it in registers, so all methods should be inlined, and none should let its address
/// escape. Those that give a `bool` may decline, and then the loop calls [`Self::transfer`].
pub trait FastSink {
    /// The times that it is given will not be earlier than this, and will never fall.
    fn earliest(&self) -> u64;

    /// A call in the normal style to a function with the plain role.
    fn call(&mut self, time: u64, function: Location, return_to: u64);

    /// The same to a stub.
    fn call_stub(&mut self, time: u64, stub: Location, return_to: u64);

    fn return_to(&mut self, time: u64, address: u64) -> bool;

    /// A jump from another function to the entry of one with the plain role.
    fn tail_call(&mut self, time: u64, function: Location) -> bool;

    /// A direct jump from another function into a stub.
    fn jump_to_stub(&mut self, time: u64) -> bool;

    fn transfer(&mut self, time: u64, transfer: Transfer);

    /// As [`FlowSink::count`].
    fn count(&mut self, instructions: u64);

    /// A block in this scope is about to run.
    fn see_scope(&mut self, time: impl FnOnce() -> u64, scope: ScopeId);

    /// Must be called at the end, or what it was told is lost.
    fn finish(self);
}

/// The fast sink of a sink that has none.
#[rustfmt::skip]
impl FastSink for Infallible {
    fn earliest(&self) -> u64 { match *self {} }
    fn call(&mut self, _: u64, _: Location, _: u64) {}
    fn call_stub(&mut self, _: u64, _: Location, _: u64) {}
    fn return_to(&mut self, _: u64, _: u64) -> bool { match *self {} }
    fn tail_call(&mut self, _: u64, _: Location) -> bool { match *self {} }
    fn jump_to_stub(&mut self, _: u64) -> bool { match *self {} }
    fn transfer(&mut self, _: u64, _: Transfer) {}
    fn count(&mut self, _: u64) {}
    fn see_scope(&mut self, _: impl FnOnce() -> u64, _: ScopeId) {}
    fn finish(self) {}
}
