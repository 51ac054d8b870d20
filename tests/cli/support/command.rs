//! Runs the binary as a user would.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs a command to its end. Death by a signal and a panic fail the test.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let status = output.status.code().filter(|_| !stderr.contains("panicked"));
        let Some(status) = status else { panic!("{command:?}: {}\n{stderr}", output.status) };
        Self { status, stdout, stderr }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        self.says(saying)
    }

    #[track_caller]
    pub fn says(self, message: &str) -> Self {
        assert!(self.stderr.contains(message), "no {message:?} in:\n{}", self.stderr);
        self
    }
}

/// Runs `ptrace-rs` in `folder`, which is also its home, so that no `~/.debug` interferes.
#[track_caller]
pub fn ptrace_rs(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ptrace-rs"));
    command.current_dir(folder).env("HOME", folder).env_remove("DEBUGINFOD_URLS");
    Run::of(command.args(arguments))
}
