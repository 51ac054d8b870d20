//! Packets plus code bytes in; calls, returns and context changes out.

mod attribution;
mod block;
mod classify;
mod event;
mod graph;
mod queue;
mod returns;
mod steps;
mod tally;
mod verify;
mod walker;

pub use block::Detail;
pub use event::{
    Branch, BranchKind, CallStyle, Cause, Event, Exit, FlowSink, Instructions, Note, Place, Runner,
    Transfer, Trap, TrapKind,
};
pub use graph::Graph;
pub use tally::Tally;
pub use verify::{Verdict, verify};
pub use walker::{END_OF_TIME, Selected, Trail, walk};
