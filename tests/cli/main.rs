//! The product, through its command line and its public API.

mod browser;
mod chains;
mod damage;
mod debug_info;
mod decoding;
mod explain;
mod forms;
mod gaps;
mod jit;
mod manual;
mod notes;
mod packets;
mod reports;
mod samples;
mod sampling;
mod selections;
mod shaping;
mod size;
mod stacks;
mod support;
