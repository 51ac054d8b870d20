//! Memory-mapped input files.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use memmap2::Mmap;

/// Maps a regular file. Paths come from recordings, so devices and FIFOs are refused unopened.
pub fn map_file(path: &Path) -> io::Result<Mmap> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    map_open_file(&File::open(path)?)
}

pub fn map_open_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is read-only and every access is bounds-checked. It stays valid unless
    // another process shrinks the file, which no tool that maps its input can rule out.
    unsafe { Mmap::map(file) }
}
