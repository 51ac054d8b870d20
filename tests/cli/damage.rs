//! Seeded truncations and corruptions of the samples. `CORRUPTIONS=10000` runs more of them.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::*;

const SAMPLES: [&str; 8] =
    ["exceptions", "fibers", "goroutines", "ocaml", "processes", "retpoline", "signals", "stalls"];
const COMMANDS: [&str; 7] = [
    "decode",
    "decode --inlines --counts --max-slices 1000",
    "report --format json",
    "dump --samples",
    "explain main",
    "dump --packets",
    "annotate main --slower-than 1us",
];
const PSB: [u8; 16] = *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

fn corrupt(mut bytes: Vec<u8>, seed: u64) -> Vec<u8> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut below = |limit: usize| random.next_u64() as usize % limit;
    for _ in 0..1 + below(8) {
        // The header, the first records and the features are small, and get as many hits as the trace.
        let reach = bytes.len().min(1 << (7 + below(9)));
        let at = [below(reach), bytes.len() - 1 - below(reach), below(bytes.len())][below(3)];
        let end = bytes.len().min(at + [1, 2, 4, 8, 64][below(5)]);
        match below(12) {
            0 => bytes.truncate(at + 1),
            1..4 => bytes[at..end].fill([0, 0xff, 0x7f][below(3)]),
            4..8 => bytes[at] ^= 1 << below(8),
            _ => bytes[at..end].fill_with(|| below(256) as u8),
        }
    }
    bytes
}

#[test]
fn no_damage_causes_a_panic_a_signal_or_a_hang() {
    let count = std::env::var("CORRUPTIONS").map_or(240, |count| number(&count));
    let mut failures = Vec::new();
    for (first, name) in (0..).zip(SAMPLES) {
        let sample = Sample::unpack(name);
        let original = sample.read("perf.data/data");
        for seed in (first..count).step_by(SAMPLES.len()) {
            sample.write("perf.data/data", corrupt(original.clone(), seed));
            let command = COMMANDS[seed as usize / SAMPLES.len() % COMMANDS.len()];
            // The limit is on CPU time, which a busy machine does not use up.
            let run = sample.shell(&format!("ulimit -v 2097152; ulimit -t 10; timeout 120 ptrace-rs {command} --threads 2 >/dev/null && echo 0 || echo $?"));
            failures.extend(
                (number(run.stdout.trim()) > 1).then(|| {
                    format!("{name}, seed {seed}, {command}: {}{}", run.stdout, run.stderr)
                }),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_damaged_segment_costs_that_segment_alone() {
    let sample = Sample::unpack("calls");
    let stats = || {
        sample.run("report --stats stats.json").succeeds();
        let stats = sample.json("stats.json");
        ["decoded_bytes", "errors"].map(|field| stats[field].as_u64().unwrap())
    };
    let ([whole, _], mut bytes) = (stats(), sample.read("perf.data/data"));
    let mut starts = (bytes.len() / 2..).filter(|&at| bytes[at..].starts_with(&PSB));
    let (start, next) = (starts.next().unwrap(), starts.next().unwrap());
    bytes[start + 100..start + 200].fill(0x02);
    sample.write("perf.data/data", bytes);
    let [decoded, errors] = stats();
    assert!(
        errors == 1 && (1..=(next - start) as u64).contains(&(whole - decoded)),
        "{errors} errors, {decoded} of {whole}"
    );
}
