//! Where a walk's findings go.

use std::convert::Infallible;

use super::event::{Branch, Event, Instructions};
use super::steps::StepLog;
use crate::image::{Location, ScopeId};

/// Receives the walk. Times are nanoseconds, and never fall within a segment.
pub trait FlowSink<'code> {
    /// Whether to call [`Self::run`] and [`Self::branch`], which slows the walk down.
    const DETAILED: bool = false;

    /// Whether to call [`Self::count`].
    const COUNTS: bool = false;
    /// Whether to say which inlined function each block is in.
    const SCOPES: bool = false;
    /// Whether to log the blocks that the graph watches in [`Self::step_log`].
    const STEPS: bool = false;

    fn event(&mut self, time: u64, event: Event);

    /// Lets the walk use its fast loop, which says nothing of instructions and branches. The times
    /// that it gives will start at `now` and never fall.
    fn fast_sink(&mut self, _now: u64) -> Option<impl FastSink> {
        None::<Infallible>
    }

    /// This many more instructions have run. It is told before each event.
    /// It wraps round to take back some that were told too early.
    fn count(&mut self, _instructions: u64) {}

    /// Whether [`Self::enter_scope`] would be no news.
    fn is_in_scope(&self, _scope: ScopeId) -> bool {
        true
    }

    fn enter_scope(&mut self, _time: u64, _scope: ScopeId) {}

    fn step_log(&mut self) -> Option<&mut StepLog> {
        None
    }

    fn run(&mut self, _time: u64, _run: Instructions<'code>) {}

    fn branch(&mut self, _time: u64, _branch: Branch) {}
}

/// A sink while the fast loop runs. Each method does just what the event for it would do, or else
/// declines by giving false. Then the loop stops, and the event goes to the [`FlowSink`].
///
/// The loop keeps it in registers, so all methods should be inlined, and should make no calls.
pub trait FastSink {
    /// A call in the normal style to a function with the plain role.
    fn call(&mut self, time: u64, function: Location, return_to: u64) -> bool;

    /// The same to a stub.
    fn call_stub(&mut self, time: u64, stub: Location, return_to: u64) -> bool;

    /// A retpoline's inner call.
    fn call_redirect(&mut self, time: u64, thunk: Location, return_to: u64) -> bool;

    fn return_to(&mut self, time: u64, address: u64) -> bool;

    /// A return to the entry of a function with the plain role, as a retpoline makes.
    fn return_into(&mut self, time: u64, function: Location) -> bool;

    /// A jump from another function to the entry of one with the plain role.
    fn tail_call(&mut self, time: u64, function: Location) -> bool;

    /// A direct jump from another function into a stub.
    fn jump_to_stub(&mut self, time: u64) -> bool;

    /// As [`FlowSink::count`].
    fn count(&mut self, instructions: u64);

    /// A block in this scope is about to run.
    fn see_scope(&mut self, time: u64, scope: ScopeId) -> bool;
}

/// The fast sink of a sink that has none.
#[rustfmt::skip]
impl FastSink for Infallible {
    fn call(&mut self, _: u64, _: Location, _: u64) -> bool { match *self {} }
    fn call_stub(&mut self, _: u64, _: Location, _: u64) -> bool { match *self {} }
    fn call_redirect(&mut self, _: u64, _: Location, _: u64) -> bool { match *self {} }
    fn return_to(&mut self, _: u64, _: u64) -> bool { match *self {} }
    fn return_into(&mut self, _: u64, _: Location) -> bool { match *self {} }
    fn tail_call(&mut self, _: u64, _: Location) -> bool { match *self {} }
    fn jump_to_stub(&mut self, _: u64) -> bool { match *self {} }
    fn count(&mut self, _: u64) { match *self {} }
    fn see_scope(&mut self, _: u64, _: ScopeId) -> bool { match *self {} }
}
