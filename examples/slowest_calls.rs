//! Prints a recording's ten longest calls: `cargo run --example slowest_calls -- perf.data`.

use std::cmp::Reverse;

use ptrace_rs::{Category, DecodeOptions, OpenOptions, Recording};

fn main() -> Result<(), ptrace_rs::Error> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "perf.data".into());
    let recording = Recording::open(path, &OpenOptions::default())?;
    let (mut slices, stats) = recording.slices(&DecodeOptions::default())?;

    slices.retain(|slice| slice.category == Category::Call);
    slices.sort_by_key(|slice| Reverse(slice.end - slice.start));
    for slice in slices.iter().take(10) {
        println!(
            "{:>10} ns  thread {}  {}",
            slice.end - slice.start,
            slice.tid,
            slice.name.escape_debug()
        );
    }
    println!("{} calls, {} gaps", slices.len(), stats.gaps());
    Ok(())
}
