//! The recordings in `samples/`, for unit tests.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{OpenOptions, Recording};

/// The folder must outlive the recording.
pub fn open_sample(name: &str) -> (Recording, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/{name}.tar.xz"));
    let tar = Command::new("tar").arg("-xf").arg(archive).current_dir(&folder).status();
    assert!(tar.unwrap().success());
    let path = folder.path().join(name).join("perf.data");
    (Recording::open(path, &OpenOptions::default()).unwrap(), folder)
}
