//! Call chains for samples: from the trace where there is one, and else from the sample itself.

mod from_trace;
mod lbr;
mod limits;
mod losses;
mod own_chain;
mod painter;
mod site;
mod unwind;

pub use from_trace::ChainFinder;
pub use lbr::BranchStacks;
pub use limits::StackLimits;
pub use losses::Losses;
pub use own_chain::{Chain, Symbolizer};
pub use painter::Painter;
