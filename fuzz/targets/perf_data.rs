#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ptrace_rs::fuzzing::perf_data(bytes));
