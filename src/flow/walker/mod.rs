//! The walk through one PSB segment, driven by its packets.
//!
//! The walker stands at the start of a block that has not run yet, and moves only when a packet
//! proves that it did. It never runs ahead, because the next packet may be an interrupt.
//! Nothing but decoded blocks carries over from one segment to the next, so a segment gives the
//! same events in whichever chunk it lies.

mod branches;
mod coarse_clock;
mod dispatch;
mod fast;
mod fast_loop;
mod fred;
mod guests;
mod horizon;
mod path;
mod queued;
mod recovery;
mod report;
mod segment;
mod state;
mod traps;
mod watched;

pub use segment::walk;
