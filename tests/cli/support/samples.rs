//! The checked-in recordings, and the truth that comes with them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ptrace_rs::{OpenOptions, Recording};
use tempfile::TempDir;

use super::{Run, ptrace_rs};

/// A private copy of one of `samples/`.
pub struct Sample {
    pub folder: PathBuf,
    _parent: TempDir,
}

impl Sample {
    pub fn unpack(name: &str) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/{name}.tar.xz"));
        Run::of(Command::new("tar").arg("-xf").arg(archive).current_dir(&parent)).succeeds();
        Self { folder: parent.path().join(name), _parent: parent }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn open(&self) -> Recording {
        Recording::open(self.path("perf.data"), &OpenOptions::default()).unwrap()
    }

    /// Runs `ptrace-rs` beside the recording, with arguments that are split at spaces.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Run {
        ptrace_rs(&self.folder, arguments.split(' '))
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}
