//! Intel Processor Trace to a timeline of every call.
#![allow(dead_code, unused_imports)]

#[doc(hidden)]
pub mod cli;
mod error;
mod image;
mod recording;

pub use error::{Error, Result};
