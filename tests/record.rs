//! `record` and `doctor` as a user meets them, on any machine. The scenarios that need Intel PT
//! are in `tests/vm/scenarios`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::path::Path;
use std::process::Command;

/// The exit status, and everything that was printed.
fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ptrace-rs"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn a_machine_without_pt_says_so_and_runs_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let has_pt = Path::new("/sys/bus/event_source/devices/intel_pt").exists();
    for arguments in [
        "record --pt -- touch ran",
        "record --filter main -- touch ran",
        "doctor",
        "doctor --self-test",
    ] {
        let (status, text) = run(folder.path(), arguments);
        assert_eq!(text.contains("no Intel PT here"), !has_pt, "{text}");
        if !has_pt {
            assert_eq!(status, 1);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}

#[test]
fn bad_flags_are_usage_errors_that_show_the_right_form() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, expected) in [
        ("--snapshot-size 4X", "4M, 4MiB or 4096K"),
        ("--snapshot-size 9G", "at most 2 GiB"),
        ("--duration 5", "with its unit"),
        ("--trigger-span begin --slower-than 1us", "begin,end"),
        ("--trigger-span begin,end", "--slower-than"),
        ("--trigger 0xzz", "hex digits"),
        ("--filter a,", "FIRST,LAST"),
        ("--start-paused", "--control"),
        ("--task serve --scope kernel", "--scope both"),
        ("-p 1", "cannot be used with"),
        ("-C 3-1", "8,9-11"),
        ("-a --per-thread", "cannot be used with"),
    ] {
        let (status, text) = run(folder.path(), &format!("record {flags} -- true"));
        assert!(status == 2 && text.contains(expected), "{flags}: {text}");
    }
}

#[test]
fn a_closed_ready_descriptor_is_refused() {
    let (status, text) = run(Path::new("."), "record --ready-fd 987 -- true");
    assert!(status == 1 && text.contains("cannot use --ready-fd 987"), "{text}");
}

#[test]
fn the_header_links_from_c_and_cpp_together_and_keeps_its_marker() {
    let folder = tempfile::tempdir().unwrap();
    let gcc = |arguments: &str| {
        let mut command = Command::new("gcc");
        command.args(["-O2", "-flto", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]);
        command.arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include"));
        assert!(
            command.args(arguments.split(' ')).current_dir(&folder).status().unwrap().success()
        );
    };
    let call = "{ ptrace_rs_begin(\"f\", 1); ptrace_rs_trigger_if_slower(ptrace_rs_now(), 50000, 1); return 0; }";
    for (file, function) in [("main.c", "main"), ("other.cc", "other")] {
        let source = format!("#include \"ptrace_rs.h\"\nint {function}(void) {call}\n");
        fs::write(folder.path().join(file), source).unwrap();
    }
    gcc("-c -std=c99 -D_POSIX_C_SOURCE=199309L main.c");
    gcc("-c -fno-exceptions other.cc");
    gcc("main.o other.o -o program");
    let mut objdump = Command::new("objdump");
    let listing =
        objdump.arg("--disassemble=main").arg(folder.path().join("program")).output().unwrap();
    assert!(listing.status.success());
    assert!(String::from_utf8(listing.stdout).unwrap().contains("<ptrace_rs_trigger>"));
}
