//! A recording in a folder of its own: one of `samples/`, or one made from a script.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ptrace_rs::{DecodeOptions, OpenOptions, Recording, Slice, Stats};
use tempfile::TempDir;

use super::command::{at_home, binary};
use super::{Program, Run, Timeline, kernel, outline, ptrace_rs, script};

pub struct Sample {
    pub folder: PathBuf,
    _parent: TempDir,
}

impl Sample {
    pub fn empty() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { folder: parent.path().to_owned(), _parent: parent }
    }

    pub fn unpack(name: &str) -> Self {
        let parent = Self::empty();
        let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/{name}.tar.xz"));
        Run::of(Command::new("tar").arg("-xf").arg(archive).current_dir(&parent.folder)).succeeds();
        Self { folder: parent.path(name), ..parent }
    }

    /// See [`Program::assemble`] and [`script`]. In the script, `$DIR` is the sample's folder.
    pub fn build(assembly: &str, script: &str) -> Self {
        let sample = Self::empty();
        let program = Program::assemble(&sample.path("program"), assembly);
        let script = script.replace("$DIR", sample.folder.to_str().unwrap());
        sample.write("perf.data", script::compile(&program, &script));
        sample
    }

    /// The same with a kernel: see [`kernel::save`].
    pub fn build_with_kernel(assembly: &str, kernel: &str, script: &str) -> Self {
        let sample = Self::empty();
        let mut program = Program::assemble(&sample.path("program"), assembly);
        program.add_labels(kernel::save(&sample.path("perf.data/kcore_dir"), kernel));
        let script = script.replace("$DIR", sample.folder.to_str().unwrap());
        sample.write("perf.data/data", script::compile(&program, &script));
        sample
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn cached_indexes(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(".cache/ptrace-rs/index")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    pub fn open(&self) -> Recording {
        Recording::open(self.path("perf.data"), &OpenOptions::default()).unwrap()
    }

    pub fn slices(&self) -> (Vec<Slice>, Stats) {
        self.slices_with(|_| {})
    }

    pub fn slices_with(&self, choose: impl FnOnce(&mut DecodeOptions)) -> (Vec<Slice>, Stats) {
        let mut options = DecodeOptions::default();
        choose(&mut options);
        self.open().slices(&options).unwrap()
    }

    /// The [`outline`] of the slices, which must not depend on the chunk size.
    #[track_caller]
    pub fn outline(&self) -> String {
        let (slices, _) = self.slices();
        let (in_pieces, _) = self.slices_with(|options| options.chunk_size = Some(1));
        assert_eq!(slices, in_pieces);
        outline(&slices)
    }

    /// Runs `ptrace-rs` beside the recording, with arguments that are split at spaces.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Run {
        ptrace_rs(&self.folder, arguments.split(' '))
    }

    /// Runs `decode` with more arguments, and reads what it wrote.
    #[track_caller]
    pub fn timeline(&self, arguments: &str) -> Timeline {
        self.run(format!("decode {arguments}").trim_end()).succeeds();
        Timeline::parse(&self.read("trace.fxt"))
    }

    /// Runs a shell command beside the recording, with `ptrace-rs` on its path.
    #[track_caller]
    pub fn shell(&self, command: &str) -> Run {
        let programs = binary().parent().unwrap().to_owned();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-eo", "pipefail", "-c", command]).env("PATH", path);
        Run::of(at_home(&mut shell, &self.folder))
    }
}
