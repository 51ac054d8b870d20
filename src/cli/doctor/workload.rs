//! The self-test's programs, whose calls are known. Each runs in a second copy of this one.

use std::ffi::OsString;
use std::hint::black_box;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::ValueEnum;

use super::return_probe;

pub const ROUNDS_BY_THREAD: [usize; 2] = [60, 100];
pub const LEAVES_PER_ROUND: usize = 3;
pub const MARKER_ARGUMENTS: [u64; 2] = [0x5e1f, 0x7e57];
pub const STEPS_PER_LAP: u64 = 100_000;
pub const LAPS: u64 = 7;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// Rounds of leaves on two threads, and then the marker.
    Calls,
    /// Laps of steps, which make more trace than a small ring holds, and then the marker.
    Laps,
    Returns,
}

impl Workload {
    /// With `time_to`, it writes the nanoseconds of its median lap to that file.
    pub fn command(self, time_to: Option<&Path>) -> io::Result<Vec<OsString>> {
        let mut command = vec![std::env::current_exe()?.into(), "doctor".into()];
        let name = self.to_possible_value().map(|value| value.get_name().to_owned());
        command.extend(name.map(|name| format!("--be-the-workload={name}").into()));
        command.extend(time_to.into_iter().flat_map(|path| ["--time-to".into(), path.into()]));
        Ok(command)
    }

    pub fn run(self, time_to: Option<&Path>) -> io::Result<()> {
        match self {
            Self::Calls => {
                let run_rounds = |count| (0..count).for_each(self_test_round);
                std::thread::scope(|scope| {
                    scope.spawn(|| run_rounds(ROUNDS_BY_THREAD[0]));
                    run_rounds(ROUNDS_BY_THREAD[1]);
                });
            }
            Self::Laps => {
                let mut laps = Vec::from_iter((0..LAPS).map(|_| time_lap()));
                laps.sort_unstable();
                if let Some(path) = time_to {
                    std::fs::write(path, laps[laps.len() / 2].as_nanos().to_string())?;
                }
            }
            Self::Returns => return_probe::run(),
        }
        let marker: extern "C" fn(u64, u64) = black_box(self_test_marker);
        marker(MARKER_ARGUMENTS[0], MARKER_ARGUMENTS[1]);
        Ok(())
    }
}

fn time_lap() -> Duration {
    let started = Instant::now();
    black_box((0..black_box(STEPS_PER_LAP)).fold(1, |state, _| self_test_step(state)));
    started.elapsed()
}

/// A call and a branch for every dozen instructions, which is dense but not unusual.
#[inline(never)]
fn self_test_step(state: u64) -> u64 {
    let next = (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
    if next >> 61 == 0 { black_box(next) } else { next }
}

#[inline(never)]
fn self_test_round(round: usize) {
    (0..LEAVES_PER_ROUND).for_each(self_test_leaf);
    // Goes through the vDSO.
    black_box((round, Instant::now()));
}

// The strings keep the linker from folding these into other functions.
#[inline(never)]
fn self_test_leaf(number: usize) {
    black_box((number, "leaf"));
}

#[inline(never)]
extern "C" fn self_test_marker(first: u64, second: u64) {
    black_box((first, second, "marker"));
}
