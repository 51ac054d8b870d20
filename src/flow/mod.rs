//! Packets plus code bytes in; calls, returns and context changes out.

mod attribution;
mod block;
mod block_cache;
mod classify;
mod event;
mod graph;
mod hops;
mod instructions;
mod mapped;
mod newer_instructions;
mod planner;
mod recent_targets;
mod returns;
mod shortcut;
mod sink;
mod steps;
mod tally;
mod terminator;
mod trail;
mod untimed;
mod verify;
mod walker;
mod watch;

pub use block::Detail;
pub use block_cache::BlockCache;
pub use event::{
    Branch, BranchKind, CallStyle, Cause, Event, Exit, Instructions, Note, Place, Runner, Transfer,
    Trap, TrapKind,
};
pub use graph::Graph;
pub use instructions::{Decoded, Disassembler};
pub use sink::{FastSink, FlowSink};
pub use steps::{Step, StepLog, TICKS_PER_NS};
pub use tally::{Doubt, Tally};
pub use trail::{END_OF_TIME, Selected, Trail};
pub use untimed::place_records_in_trace;
pub use verify::{Verdict, verify};
pub use walker::walk;
pub use watch::{Edge, EdgeId, Outcome, Target, Watch, Watched, decode};
