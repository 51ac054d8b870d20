//! Runs the binary as a user would.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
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

/// The program under test: that of `PTRACE_RS`, or else the one that cargo built for the tests.
pub fn binary() -> PathBuf {
    std::env::var_os("PTRACE_RS").unwrap_or(env!("CARGO_BIN_EXE_ptrace-rs").into()).into()
}

/// Makes `folder` the command's home too, so that no `~/.debug` or cache interferes.
pub fn at_home<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.current_dir(folder).env("HOME", folder);
    command.env_remove("DEBUGINFOD_URLS").env_remove("XDG_CACHE_HOME")
}

#[track_caller]
pub fn ptrace_rs(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    let mut command = Command::new(binary());
    at_home(&mut command, folder);
    Run::of(command.args(arguments))
}
