//! Memory-mapped input files.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memmap2::Mmap;

/// Which file something was read from, and which version of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    /// The ctime, which catches a rewrite that puts the mtime back.
    changed: (i64, i64),
}

impl FileVersion {
    pub fn modified_second(self) -> i64 {
        self.modified.0
    }

    fn new(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

/// A hash that is the same in every process that runs this build of the program.
pub fn stable_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Maps a regular file. Paths come from recordings, so devices and FIFOs are refused unopened.
pub fn map_file(path: &Path) -> io::Result<Mmap> {
    map_with_version(path).map(|(bytes, _)| bytes)
}

/// As [`map_file`], and says which version of the file it mapped.
pub fn map_with_version(path: &Path) -> io::Result<(Mmap, FileVersion)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    let file = File::open(path)?;
    let version = FileVersion::new(&file.metadata()?);
    Ok((map_open_file(&file)?, version))
}

pub fn map_open_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is read-only and every access is bounds-checked. It stays valid unless
    // another process shrinks the file, which no tool that maps its input can rule out.
    unsafe { Mmap::map(file) }
}
