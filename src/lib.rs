//! Intel Processor Trace to a timeline of every call.

#[doc(hidden)]
pub mod cli;
