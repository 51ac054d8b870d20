//! From the path that the user gave to the file's bytes, and to the directory that goes with them.

use std::path::{Path, PathBuf};

use memmap2::Mmap;

use super::format::entry;
use super::gather::map_input;
use super::mapped::FileVersion;
use crate::error::{Error, Result};

/// A file or a stream that has been read, and is not yet known to be a recording.
pub struct InputFile {
    pub bytes: Mmap,
    pub(super) path: PathBuf,
    /// The recording directory that it is the `data` of.
    pub(super) directory: Option<PathBuf>,
    /// `None` for a stream.
    pub(super) version: Option<FileVersion>,
}

impl InputFile {
    pub fn open(input: &Path) -> Result<Self> {
        let is_directory = input != Path::new("-") && input.is_dir();
        let path = if is_directory { input.join(entry::DATA) } else { input.to_owned() };
        if is_directory && !path.is_file() {
            let inner = input.join("perf.data");
            if inner.is_file() || inner.join(entry::DATA).exists() {
                return Self::open(&inner);
            }
            if input.ends_with(entry::SNAPSHOTS) && input.join("..").join(entry::DATA).is_file() {
                return Self::open(&input.join(".."));
            }
            return Err(if path.exists() {
                Error::format(&path, "it is not a regular file; copy the recording again")
            } else {
                let problem =
                    "it has no file named `data`; name the perf.data file or directory itself";
                Error::format(input, problem)
            });
        }
        let (bytes, version) = map_input(&path, false)?;
        let directory = if is_directory {
            Some(input.to_owned())
        } else {
            version.and_then(|_| directory_around(&path))
        };
        Ok(Self { bytes, path, directory, version })
    }
}

/// Completion in a shell leads to `perf.data/data`, which is of little use without its siblings.
fn directory_around(file: &Path) -> Option<PathBuf> {
    use entry::{BUILD_IDS, CLOCKS, DATA, KCORE_DIR, SYMFS};
    let file = file.canonicalize().ok().filter(|file| file.ends_with(DATA))?;
    let directory = file.parent()?;
    let siblings = [SYMFS, BUILD_IDS, KCORE_DIR, CLOCKS, "data.0"];
    siblings.iter().any(|name| directory.join(name).exists()).then(|| directory.to_owned())
}
