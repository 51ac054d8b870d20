//! An opened recording, with the code that it ran.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use super::options::OpenOptions;
use crate::calls::Names;
use crate::error::{Error, Result};
use crate::flow::place_records_in_trace;
use crate::image::{Images, SearchPaths};
use crate::output::Output;
use crate::recording::{Capture, InputFile};

/// An Intel PT recording, memory-mapped and ready to decode any number of times.
pub struct Recording {
    pub(crate) capture: Capture,
    pub(crate) images: Images,
    /// Some pass has met a value from PTWRITE, which may be a marker's.
    pub(crate) has_writes: AtomicBool,
    pub(super) opening_seconds: f64,
}

impl Recording {
    /// Opens a perf.data file or directory, from `ptrace-rs record` or `perf record`.
    ///
    /// Code is loaded when the trace reaches it. What cannot be found then is no error: it makes a
    /// gap, and is named in [`Stats::warnings`].
    pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let started = Instant::now();
        Self::with_code(Capture::open_perf(InputFile::open(path.as_ref())?)?, options, started)
    }

    pub(crate) fn with_code(
        mut capture: Capture,
        options: &OpenOptions,
        started: Instant,
    ) -> Result<Self> {
        let OpenOptions { symfs, build_id_dirs, kcore_dir, vmlinux } = options.clone();
        for directory in symfs.iter().chain(&build_id_dirs).chain(&kcore_dir) {
            directory.read_dir().map_err(Error::reading(directory))?;
        }
        let mut warnings = Vec::new();
        let images = Images::open(
            &capture,
            SearchPaths { symfs, build_id_dirs, kcore_dir, vmlinux },
            &mut warnings,
        )?;
        capture.warnings.extend(warnings);
        place_records_in_trace(&mut capture, &images);
        let opening_seconds = started.elapsed().as_secs_f64();
        Ok(Self { capture, images, has_writes: false.into(), opening_seconds })
    }

    pub(crate) fn names(&self) -> Names<'_> {
        Names::new(&self.images, &self.capture.history.tasks)
    }

    /// Refuses to replace the recording itself, which may be the only one of its kind.
    pub(crate) fn create_output(&self, path: &Path) -> Result<Output> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if identity(path).is_some_and(|output| Some(output) == identity(&self.capture.path)) {
            return Err(Error::writing(path)(std::io::Error::other(
                "it is the recording itself; choose another name",
            )));
        }
        Output::create(path)
    }
}
