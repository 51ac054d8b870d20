//! Programs and lists of kernel symbols that were damaged on their way: right names, or a warning.

use crate::reports::rounds;
use crate::support::*;

#[test]
fn a_program_that_is_cut_short_is_named() {
    let sample = rounds(3);
    let (program, path) = (sample.read("program"), sample.path("program").display().to_string());
    for length in [program.len() - 1, 0x1100, 0x1008, 100, 0] {
        sample.write("program", &program[..length]);
        sample.run("report --strict").fails(3, "cut short").says(&path);
        sample.run("pack --strict -o packed").fails(3, "cut short");
    }
}

#[test]
fn a_whole_copy_is_preferred_to_one_that_is_cut_short() {
    let sample = Sample::unpack("signals");
    let expected = sample.run("report").succeeds().stdout;
    sample
        .shell("cp -r perf.data/symfs cut; find cut -type f -exec truncate -s -100 {} +")
        .succeeds();
    assert_eq!(sample.run("report --strict --symfs cut").succeeds().stdout, expected);
}

#[test]
fn a_debug_file_that_is_cut_short_is_named() {
    let sample = rounds(3);
    sample
        .shell("objcopy --only-keep-debug program names; strip program; objcopy --add-gnu-debuglink=names program")
        .succeeds();
    assert!(sample.run("report --strict").succeeds().stdout.contains("leaf"));
    sample
        .shell("truncate -s -100 names; ptrace-rs report --strict")
        .fails(3, "names is cut short");
}

const KALLSYMS: &str = "\
ffffffff81000000 T _text
ffffffff81000000 T entry
ffffffff81000010 T first
ffffffff81000020 T second
ffffffff81000030 T _etext
ffffffff81000800 D _edata
ffffffff81001010 t unused\t[driver]
ffffffff81001000 t init\t[driver]
ffffffff81001020 t probe\t[driver]
ffffffff81001800 d __this_module\t[driver]
";
const ALL_NAMES: [&str; 4] = ["entry", "first", "probe", "second"];

/// A kernel and a module as `KALLSYMS` has them, and then `script`.
fn kernel(script: &str) -> Sample {
    let maps = "kernel [kernel.kallsyms]_text 0xffffffff81000000 0x30; kernel [driver] 0xffffffff81001000 0x1000";
    let sample = Sample::build("main: ret", &format!("{maps}; {script}"));
    sample.write(
        "kernel.s",
        "call 1f; call 2f; .org 0x0a; hlt; .org 0x10; 1: ret; .org 0x20; 2: call 3f; ret; .org 0x1020; 3: ret\n",
    );
    sample
        .shell("mkdir kcore_dir; as kernel.s -o kernel.o; ld -e0 -Ttext=0xffffffff81000000 kernel.o -o kcore_dir/kcore")
        .succeeds();
    sample
}

/// The functions that have a name, in order of those.
fn names(run: &Run) -> Vec<String> {
    let report: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    let names =
        report["functions"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap());
    let named = names.filter(|name| !name.contains(['+', '['])).map(String::from);
    Vec::from_iter(std::collections::BTreeSet::from_iter(named))
}

fn traced_kernel() -> impl Fn(&str) -> Run {
    let sample = kernel("psb; pge 0xffffffff81000000; tnt 111; fup 0xffffffff8100000a; pgd");
    move |kallsyms| {
        sample.write("kcore_dir/kallsyms", kallsyms);
        sample.run("report --kcore-dir kcore_dir --format json --strict")
    }
}

#[test]
fn kallsyms_that_went_through_an_editor_gives_the_same_names() {
    let report = traced_kernel();
    for text in [
        KALLSYMS,
        &KALLSYMS.replace('\n', "\r\n"),
        &KALLSYMS.replace('\t', "    "),
        &format!("\u{feff}{KALLSYMS}"),
        KALLSYMS.trim_end(),
    ] {
        assert_eq!(names(&report(text).succeeds()), ALL_NAMES, "{text:?}");
    }
}

#[test]
fn kallsyms_that_is_cut_anywhere_gives_a_warning_and_no_wrong_name() {
    let report = traced_kernel();
    for length in
        (30..KALLSYMS.len() - 1).filter(|&at| at % 7 == 0 || KALLSYMS[..at].ends_with('\n'))
    {
        let names = names(&report(&KALLSYMS[..length]).fails(3, "cut short"));
        assert!(names.iter().all(|name| ALL_NAMES.contains(&name.as_str())), "{length}: {names:?}");
    }
}

fn of_another_boot() -> String {
    KALLSYMS.replace("ffffffff81", "ffffffff80")
}

#[test]
fn kallsyms_of_another_boot_gives_a_warning_and_no_name() {
    assert_eq!(names(&traced_kernel()(&of_another_boot()).fails(3, "another boot")), [""; 0]);
}

#[test]
fn samples_take_the_kernels_names_from_any_boot_of_the_same_build() {
    let sample = kernel("sample 0xffffffff81000021; sample 0xffffffff81001020");
    let report = || sample.run("report --format json --strict");
    report().fails(3, "kallsyms was not found");
    let cached = format!(".debug/.build-id/ab/{}/kallsyms", "ab".repeat(19));
    sample.write(&cached, KALLSYMS.replace('\n', "\r\n"));
    assert_eq!(names(&report().succeeds()), ["probe", "second"]);
    sample.write(&cached, of_another_boot());
    assert_eq!(names(&report().fails(3, "another boot")), ["second"]);
}
