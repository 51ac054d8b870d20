//! Prints a recording's ten longest calls: `cargo run --example slowest_calls -- perf.data`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ptrace_rs::{Category, DecodeOptions, OpenOptions, Recording};

fn main() -> Result<(), ptrace_rs::Error> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "perf.data".into());
    let recording = Recording::open(path, &OpenOptions::default())?;

    let mut longest = BinaryHeap::new();
    let stats = recording.for_each_slice(&DecodeOptions::default(), |slice| {
        if slice.category == Category::Call {
            longest.push(Reverse((slice.end - slice.start, slice.tid, slice.name)));
            if longest.len() > 10 {
                longest.pop();
            }
        }
    })?;
    for Reverse((duration, tid, name)) in longest.into_sorted_vec() {
        println!("{duration:>10} ns  thread {tid}  {}", name.escape_debug());
    }
    println!("{} slices, {} gaps", stats.slices, stats.gaps());
    Ok(())
}
