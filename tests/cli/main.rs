//! The product, through its command line and its public API.

mod decoding;
mod gaps;
mod packets;
mod samples;
mod stacks;
mod support;
