//! The bodies of the targets in `fuzz/`. Only `cargo fuzz` compiles them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::engine::{Decoder, RawImage};
use crate::image::{demangle, query};
use crate::profile::Request;
use crate::profile::formats::json::Report;
use crate::recording::ClockRatios;
use crate::timeline::{Shape, write_timeline};
use crate::{DecodeOptions, OpenOptions, Recording};

fn write(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let path = FOLDER.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Errors are fine. Panics, hangs and unbounded memory are what is looked for.
fn consume(recording: crate::Result<Recording>, inlines: bool) {
    let Ok(recording) = recording else { return };
    let options = DecodeOptions {
        threads: Some(1),
        chunk_size: Some(1),
        inlines,
        ..DecodeOptions::default()
    };
    let shape = Shape { max_slices: Some(50), counts: true, source: inlines, ..Shape::default() };
    drop(recording.profile(
        &options,
        Request { by_thread: true, stacks: inlines, is_watched: None },
        &|_, _| {},
    ));
    if let Ok(decoder) = Decoder::new(&recording, &options, 1, &|_, _| {}) {
        drop(write_timeline(&decoder, &shape, None, Path::new("/dev/null")));
    }
}

/// A whole perf.data file. `PTRACE_RS_FUZZ_SYMFS` has the code that the seeds name.
pub fn perf_data(bytes: &[u8]) {
    let symfs = std::env::var_os("PTRACE_RS_FUZZ_SYMFS").map(PathBuf::from).into_iter().collect();
    consume(
        Recording::open(
            write("perf.data", bytes),
            &OpenOptions { symfs, ..OpenOptions::default() },
        ),
        false,
    );
}

fn walk(code: &[u8], address: u64, packets: &[u8], inlines: bool) {
    let start = [&crate::recording::PSB[..], b"\x99\x01\x7d\x00\x10\0\0\0\0\x02\x23"].concat();
    let images = [RawImage { path: write("code", code), address }];
    let ratios = ClockRatios { mtc_period: 3, tsc_per_crystal: (100, 2), nominal_ratio: 30 };
    consume(
        Recording::open_raw(&write("trace", &[&start, packets].concat()), &images, None, ratios),
        inlines,
    );
}

/// 256 bytes of code at 0x1000, and then packets.
pub fn walker(bytes: &[u8]) {
    let (code, packets) = bytes.split_at(bytes.len().min(256));
    walk(code, 0x1000, packets, false);
}

/// An ELF file, with its symbols, unwind tables and DWARF, run from 0x1000.
pub fn elf(bytes: &[u8]) {
    walk(bytes, 0, b"\xaa\xfe\x2d\x40\x10\xaa\x2d\x60\x10\x56\x01", true);
}

/// A jitdump, a perf map and a kallsyms file.
pub fn jit(bytes: &[u8]) {
    crate::image::parse_symbol_files(bytes);
}

/// A JSON report, a symbol, and a name to look for in it.
pub fn text(bytes: &[u8]) {
    drop(Report::parse(bytes));
    let name = demangle(bytes);
    query::closeness(name.split(' ').next().unwrap_or_default(), &name);
}
