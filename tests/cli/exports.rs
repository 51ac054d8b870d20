//! The counts that `report` hands to other tools. tests/vm/check-profiles builds programs from them.

use std::collections::BTreeMap;

use crate::annotate::{WORKLOADS, line_of};
use crate::support::*;

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim(), 16).unwrap()
}

#[test]
fn counts_by_address_are_perfs_and_add_up_to_the_emulators() {
    // These are linked statically, with their code from here on.
    const BASE: u64 = 0x40_1000;
    for name in ["signals", "retpoline", "fibers"] {
        let sample = Sample::unpack(name);
        let perf = "perf script -f -i perf.data/data --symfs perf.data/symfs --itrace=i1i -F ip | sort | uniq -c";
        let perf = sample.shell(perf).succeeds().stdout;
        let pairs = perf.lines().map(|line| line.trim().split_once(' ').unwrap());
        let expected: BTreeMap<u64, u64> =
            pairs.map(|(count, address)| (hex(address), number(count))).collect();
        assert_eq!(expected.values().sum::<u64>(), number(sample.text("instructions.txt").trim()));

        let expected: BTreeMap<u64, u64> =
            expected.range(BASE..1 << 32).map(|(&address, &count)| (address, count)).collect();
        let mut ours = BTreeMap::new();
        for line in sample.run("report --format llvm-profgen").succeeds().stdout.lines() {
            let Some((range, count)) = line.split_once(':').filter(|_| !line.contains('>')) else {
                continue;
            };
            let (first, last) = range.split_once('-').unwrap();
            let [first, last] = [first, last].map(|offset| BASE + hex(offset));
            for address in expected
                .range(first..=last)
                .map(|(&address, _)| address)
                .filter(|&at| at != first)
                .chain([first])
            {
                *ours.entry(address).or_default() += number(count);
            }
        }
        assert!(ours == expected, "{name}");
    }
}

/// The `DA` records for one file.
fn line_counts(lcov: &str, file: &str) -> BTreeMap<u64, u64> {
    let record =
        lcov.split("end_of_record").find(|record| record.contains(&format!("{file}\n"))).unwrap();
    let pairs = record.lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
    pairs.map(|(line, count)| (number(line), number(count))).collect()
}

#[test]
fn unoptimised_lines_have_gcovs_counts() {
    let sample = Sample::unpack("lines");
    let source = include_str!("../../samples/workloads/lines/coverage.c");
    sample.write("coverage.c", source);
    sample.write("main.c", "int exercise(void); int main(void) { exercise(); }");
    let gcov = sample.shell("gcc -O0 --coverage -c coverage.c; gcc --coverage main.c coverage.o; ./a.out; gcov -t coverage.c").succeeds().stdout;
    let of_gcov = |line: &str| {
        let mut fields = line.split(':').map(str::trim);
        let count = fields.next()?.trim_end_matches('*').replace("#####", "0").parse().ok()?;
        Some((number(fields.next()?), count))
    };
    let theirs: BTreeMap<u64, u64> = gcov.lines().filter_map(of_gcov).collect();
    let ours = line_counts(&sample.run("report --format lcov").succeeds().stdout, "coverage.c");
    assert!(theirs.len() > 30 && theirs.values().any(|&count| count == 0));
    for (line, text) in (1..).zip(source.lines().map(str::trim)) {
        match (ours.get(&line), theirs.get(&line)) {
            // gcov counts a function at its name, and the line table at its braces.
            (Some(_), None) if text == "{" || text == "}" => {}
            (None, Some(entries))
                if text.ends_with(')') && ours.get(&(line + 1)) == Some(entries) => {}
            // gcov counts a statement's first line again when control comes back from its second.
            (Some(1), Some(2)) if text.ends_with('+') => {}
            // A label has no code.
            (None, Some(_)) if text.ends_with(':') => {}
            (ours, theirs) => assert_eq!(ours, theirs, "line {line}: {text}"),
        }
    }
}

#[test]
fn genhtml_takes_the_coverage_of_optimised_code() {
    let sample = Sample::unpack("lines");
    let export = format!("ptrace-rs report --format lcov --source-dir {WORKLOADS} -o all.info");
    let draw = "lcov -q --rc lcov_branch_coverage=1 --remove all.info '/rustc/*' -o own.info; genhtml --branch-coverage own.info -o html";
    let summary = sample.shell(&format!("{export}; {draw}")).succeeds().stdout;
    assert!(
        summary.contains("(15 of 16 functions)") && summary.contains(" branches)"),
        "{summary}"
    );
    let counts = line_counts(&sample.text("all.info"), "loops.c");
    assert_eq!(
        ["never", "probe", "inlined"].map(|comment| counts[&line_of("loops.c", comment)]),
        [0, 20_000, 999 * 32 + 8000]
    );
}

#[test]
fn an_export_says_what_it_lacks() {
    let sample = Sample::unpack("processes");
    sample.run("report --format lcov").fails(1, "no line tables");
    sample.run("report --format bolt --binary nothing").fails(1, "libsum.so");
    sample.run("report --format bolt").succeeds().says("--binary chooses another");
    assert!(
        sample.run("report --format bolt --binary ./libsum.so").succeeds().stdout.contains("B 0 ")
    );
    sample.run("report --binary libsum.so").fails(1, "--format");
    sample.run("report --format lcov --forbid main:malloc").fails(1, "leave out --forbid");
}
