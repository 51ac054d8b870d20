//! The product, through its command line and its public API.

mod browser;
mod chains;
mod code_files;
mod damage;
mod debug_info;
mod decoding;
mod explain;
mod forms;
mod gaps;
mod inputs;
mod jit;
mod manual;
mod notes;
mod outputs;
mod packets;
mod reports;
mod sample_losses;
mod samples;
mod sampling;
mod selections;
mod shaping;
mod size;
mod stacks;
mod support;
mod unfinished;
mod verdicts;
