//! Trace or sideband that is zeroed, dropped, repeated or cut never passes as whole.
//! `LOSSES=5000` runs more of the seeded cases.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::*;

const DATA: &str = "perf.data/data";
/// A CPU may pad with fewer zeros than this, and a few bytes may be a whole round of a loop.
const SHORTEST_LOSS: usize = 80;

fn edited(name: &str, edit: impl FnOnce(&mut Records)) -> Sample {
    let sample = Sample::unpack(name);
    let mut records = Records::parse(&sample.read(DATA));
    edit(&mut records);
    sample.write(DATA, records.to_bytes());
    sample
}

fn with_trace(name: &str, buffer: usize, edit: impl FnOnce(&mut Record)) -> Sample {
    edited(name, |records| {
        let place = records.buffers()[buffer];
        edit(&mut records.list[place]);
    })
}

#[track_caller]
fn assert_not_whole(sample: &Sample, saying: &str) {
    for command in ["decode", "report", "dump --calls"] {
        let run = sample.shell(&format!("ptrace-rs {command} --strict >/dev/null"));
        let said = run.fails(3, saying).stderr;
        assert!(!said.contains("no gaps") && !said.contains("nothing lost"), "{said}");
    }
}

/// Gives the damaged file, and what was done to it.
fn damage(mut records: Records, seed: u64) -> (Vec<u8>, String) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut below = |limit: usize| random.next_u64() as usize % limit;
    let action = ["zero", "drop", "repeat", "cut"][below(4)];
    if action == "cut" {
        let data = records.data_range();
        let size = data.start + below(data.len());
        return (records.to_bytes()[..size].to_vec(), format!("cut at {size}"));
    }
    let buffers = records.buffers();
    let buffer = buffers[below(buffers.len())];
    let target = match below(5) {
        0 => buffer..buffer + 1,
        1 | 2 => {
            let places = 0..records.list.len();
            let sideband = Vec::from_iter(places.filter(|&at| records.list[at].is_sideband()));
            // The few records at the start say what is mapped, and get as many hits as the rest.
            let reach = [sideband.len().min(16), sideband.len()][below(2)];
            let first = sideband[below(reach)];
            let run = records.list[first..].iter().take_while(|record| record.is_sideband());
            first..first + run.take(1 << below(6)).count()
        }
        _ => {
            let mut edges = records.list[buffer].psb_offsets();
            let trace = &mut records.list[buffer].trace;
            edges.push(trace.len());
            let scale = 1 << 16 >> below(12);
            let size = (SHORTEST_LOSS + below(scale)).min(trace.len());
            let start = [0, trace.len() - size, below(trace.len() - size + 1)][below(6).min(2)];
            // Whole PSB segments leave no broken packet behind.
            let to_edge = |offset| *edges.iter().find(|&&edge| edge >= offset).unwrap();
            let whole_segments = to_edge(start)..to_edge(start + size);
            let piece = [start..start + size, whole_segments][below(2)].clone();
            match action {
                "zero" => trace[piece.clone()].fill(0),
                "drop" => drop(trace.drain(piece.clone())),
                _ => drop(trace.splice(piece.end..piece.end, trace[piece.clone()].to_vec())),
            }
            return (records.to_bytes(), format!("{action} bytes {piece:?} of record {buffer}"));
        }
    };
    let list = &mut records.list;
    let kinds = Vec::from_iter(list[target.clone()].iter().map(Record::kind));
    match action {
        "zero" => list[target.clone()].iter_mut().for_each(|record| match record.kind() {
            AUXTRACE => record.trace.fill(0),
            _ => record.bytes[8..].fill(0),
        }),
        "drop" => drop(list.drain(target.clone())),
        _ => drop(list.splice(target.end..target.end, list[target.clone()].to_vec())),
    }
    (records.to_bytes(), format!("{action} records {target:?}, of types {kinds:?}"))
}

#[test]
fn either_nothing_changes_or_the_loss_is_told() {
    const SAMPLES: [&str; 6] =
        ["processes", "fibers", "goroutines", "signals", "retpoline", "stalls"];
    let count = std::env::var("LOSSES").map_or(480, |count| number(&count));
    let (mut failures, mut told, mut unchanged) = (Vec::new(), 0, 0);
    for (first, name) in (0..).zip(SAMPLES) {
        let sample = Sample::unpack(name);
        let counts =
            || ["instructions", "calls"].map(|field| sample.json("stats.json")[field].clone());
        let report = || sample.run("report --strict --stats stats.json --threads 1");
        report().succeeds();
        let (whole, records) = (counts(), Records::parse(&sample.read(DATA)));
        for seed in (first..count).step_by(SAMPLES.len()) {
            let (file, done) = damage(records.clone(), seed);
            sample.write(DATA, file);
            let run = report();
            let names_loss = run.stderr.contains("; gaps: ");
            match run.status {
                0 if counts() == whole => unchanged += 1,
                3 if names_loss || counts() == whole => told += 1,
                1 if run.stderr.contains("perf.data") => told += 1,
                _ => failures.push(format!("{name}, seed {seed}, {done}: {}", run.stderr)),
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(told > count / 3 && unchanged > count / 10, "{told} told, {unchanged} unchanged");
}

#[test]
fn zeros_over_the_first_or_the_last_nine_tenths_are_a_loss() {
    for name in ["stalls", "demo"] {
        for tenths in [0..9, 1..10] {
            let sample = with_trace(name, 0, |record| {
                let size = record.trace.len();
                record.trace[size * tenths.start / 10..size * tenths.end / 10].fill(0);
            });
            assert_not_whole(&sample, "1 damaged trace");
            sample.run("report --stats stats.json").succeeds();
            let ledger = &sample.json("stats.json")["ledger"];
            let share = ledger["bytes"]["damage"].as_f64().unwrap()
                / ledger["recorded_bytes"].as_f64().unwrap();
            assert!((0.89..0.95).contains(&share), "{name}: {ledger}");
        }
    }
}

const LOOP: &str = "main: call f; jz main; syscall\n f: ret";

#[test]
fn short_padding_and_the_blank_end_of_an_unwrapped_ring_are_no_loss() {
    let zeros = |count| "bytes".to_owned() + &" 0".repeat(count);
    for script in [
        format!("psb; pge main; tnt 11; {}; tnt 10; pgd", zeros(64)),
        format!("{}; psb; pge main; tnt 1110; pgd", zeros(64)),
        format!("psb; pge main; tnt 1110; pgd; {}; snapshot", zeros(4000)),
    ] {
        let sample = Sample::build(LOOP, &script);
        sample.run("decode --strict").succeeds().says("no gaps");
        assert_eq!(sample.outline(), "main?(f f)");
    }
}

#[test]
fn the_zeros_with_which_the_driver_ends_a_region_are_no_loss() {
    let with_zeros = |before: &str, count| {
        let zeros = " 0".repeat(count);
        Sample::build(LOOP, &format!("psb; {before}; bytes{zeros}; psb; pge main; tnt 10; pgd"))
    };
    with_zeros("pge main; tnt 10; pgd", 512).run("decode --strict").succeeds().says("no gaps");
    with_zeros("pge main; tnt 10; pgd", 600).run("decode --strict").fails(3, "damaged trace");
    with_zeros("pge main; tnt 11", 512).run("decode --strict").fails(3, "damaged trace");
}

#[test]
fn a_dropped_buffer_is_a_loss_wherever_it_was() {
    for (name, buffer) in [("calls", 0), ("calls", 1), ("calls", usize::MAX), ("processes", 0)] {
        let mut dropped = 0;
        let sample = edited(name, |records| {
            let buffers = records.buffers();
            dropped = records.list.remove(buffers[buffer.min(buffers.len() - 1)]).trace.len();
        });
        sample
            .run("report --strict --stats stats.json")
            .fails(3, "lost data")
            .says("not in the file");
        let absent = sample.json("stats.json")["ledger"]["bytes"]["absent"].as_u64().unwrap();
        // Each buffer is padded to 8 bytes.
        assert!(absent.abs_diff(dropped as u64) < 16, "{name}, {buffer}: {absent} of {dropped}");
    }
}

#[test]
fn a_damaged_first_psb_is_a_loss() {
    for (name, offset) in [("stalls", 3), ("stalls", 16), ("demo", 3)] {
        let sample = with_trace(name, 0, |record| {
            let first = record.psb_offsets()[0];
            record.trace[first + offset..][..2].copy_from_slice(&[2, 0xff]);
        });
        assert_not_whole(&sample, "damaged trace");
    }
}

#[test]
fn a_recording_that_lost_all_its_trace_does_not_pass_for_a_sampled_one() {
    let sample =
        edited("stalls", |records| records.list.retain(|record| record.kind() != AUXTRACE));
    sample.run("report --strict").fails(3, "all of the trace is missing").says("lost data");
}

#[test]
fn sampling_that_the_kernel_throttled_is_a_loss() {
    Sample::build(LOOP, "sample f; sample f").run("report --strict").succeeds();
    let throttled = Sample::build(LOOP, "sample f; throttle; sample f");
    throttled.run("report --strict").fails(3, "sample less often").says("1 throttled");
}
