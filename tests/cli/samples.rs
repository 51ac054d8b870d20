//! The emulated recordings in `samples/`, held to the truth that their sources give.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ptrace_rs::Category;

use crate::support::{Sample, visit_stacks};

/// A name as the truth files have it: without parameters, paths, or OCaml's numbers.
fn plain(name: &str) -> &str {
    let name = name.split('(').next().unwrap();
    let name = name.rsplit("::").next().unwrap();
    name.strip_suffix(".isra.0").unwrap_or(name)
}

/// The truth has OCaml's symbols, such as `camlRaises__fail_115` for `Raises.fail`.
fn as_written(truth: String) -> String {
    let readable = |word: &str| {
        let (module, function) = word.strip_prefix("caml")?.split_once("__")?;
        let (name, stamp) = function
            .rsplit_once('_')
            .filter(|(_, rest)| rest.starts_with(char::is_numeric))
            .unwrap_or((function, ""));
        Some(format!("{module}.{name}{}", stamp.trim_start_matches(char::is_numeric)))
    };
    truth
        .split_inclusive(['\t', '\n', ';'])
        .map(|word| readable(word).unwrap_or(word.into()))
        .collect()
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split('\t').collect())
}

fn check_truth(name: &str) {
    let sample = Sample::unpack(name);
    let (slices, stats) = sample.slices();
    assert_eq!((stats.gaps(), &stats.warnings), (0, &Vec::new()));
    let is_whole_run = sample.path("instructions.txt").exists();
    if is_whole_run {
        assert_eq!(stats.instructions.to_string(), sample.text("instructions.txt").trim());
    }

    let [functions, marks, counts] =
        ["functions.txt", "marks.tsv", "counts.tsv"].map(|name| as_written(sample.text(name)));
    let functions: HashSet<&str> = functions.lines().collect();
    let marks: HashMap<&str, Vec<&str>> = rows(&marks).map(|row| (row[0], row)).collect();
    let mut entries: HashMap<&str, usize> = HashMap::new();
    visit_stacks(&slices, |stack| {
        let slice = stack.last().unwrap();
        if is_whole_run && !matches!(slice.category, Category::Call | Category::Tail) {
            return;
        }
        *entries.entry(plain(&slice.name)).or_default() += 1;
        let Some(row) = marks.get(plain(&slice.name)) else { return };
        let names = stack.iter().map(|slice| plain(&slice.name));
        let chain = names.filter(|name| functions.contains(name)).collect::<Vec<_>>().join(";");
        assert!(row[2] == chain || row[1] == "-" && row[2].ends_with(&chain), "{row:?}: {chain}");
    });
    for row in rows(&counts).chain(marks.into_values()) {
        let seen = entries.get(row[0]).copied().unwrap_or(0);
        assert!(
            row[1] == seen.to_string() || row[1] == "-" && (seen > 0 || row.len() == 2),
            "{row:?}: {seen}"
        );
    }
}

macro_rules! true_stacks {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_truth(&stringify!($name).replace('_', "-"));
        }
    )*};
}

true_stacks!(
    calls,
    demo,
    exceptions,
    fibers,
    goroutines,
    ocaml,
    processes,
    retpoline,
    rust_panics,
    signals,
    stalls,
    tasks,
    lines
);

#[test]
fn the_walk_agrees_with_libipt() {
    for name in ["exceptions", "processes", "signals"] {
        let run = Sample::unpack(name).run("decode --verify").succeeds().says(" 0 different");
        assert!(!run.stderr.contains(": 0 segments the same"));
    }
}

/// `decode` takes the fast loop, and `dump` takes one instruction at a time.
#[test]
fn both_walks_count_the_same_instructions_and_calls() {
    let sample = Sample::unpack("signals");
    let (_, stats) = sample.slices();
    let listing = sample.run("dump --instructions").succeeds().stdout;
    assert_eq!(listing.lines().count() as u64, stats.instructions);
    assert_eq!(listing.lines().filter(|line| line.contains(" call ")).count() as u64, stats.calls);
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let sample = Sample::unpack("processes");
    let write = |threads, name| {
        let mut options = ptrace_rs::DecodeOptions::default();
        (options.threads, options.chunk_size) = (Some(threads), Some(8 << 10));
        sample.open().write_timeline(&options, sample.path(name)).unwrap();
        sample.read(name)
    };
    for name in ["trace.fxt", "trace.fxt.gz"] {
        let one = write(1, name);
        assert!(one == write(2, name) && one == write(16, name));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_slices_do_not_depend_on_the_chunk_size(
        name in prop::sample::select(&["exceptions", "fibers", "goroutines", "ocaml", "processes", "signals"][..]),
        size in prop_oneof![Just(1_usize), 1..40_000_usize],
        threads in 1..5_usize,
    ) {
        let sample = Sample::unpack(name);
        let (whole, _) = sample.slices_with(|options| options.chunk_size = Some(1 << 30));
        let (pieces, _) = sample.slices_with(|options| {
            (options.chunk_size, options.threads) = (Some(size), Some(threads));
        });
        prop_assert!(whole == pieces);
    }
}
