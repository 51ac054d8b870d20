//! Why a recording failed. Each message is the cause, then a line with the remedy.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use super::machine::Obstacle;
use super::pt_config::ConfigError;
use super::symbols::LookupError;
use crate::recording::write::DirectoryError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error(transparent)]
    Machine(#[from] Obstacle),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error(transparent)]
    Directory(#[from] DirectoryError),

    #[error("there is no process or thread {0}\nLook for its id with `ps -eLf`.")]
    NoSuchThread(u32),
    #[error(
        "{tid} is a thread of process {pid}\nUse `-p {pid}` for all its threads, or `-t {tid}`."
    )]
    NotAProcess { tid: u32, pid: u32 },
    #[error("the target exited before it could be traced\nLaunch it with `record -- COMMAND`.")]
    SubjectGone,
    #[error("cannot sample {event}: {error}\n{remedy}")]
    CannotSample { event: String, error: io::Error, remedy: String },
    #[error("CPU {0} is not online\n/sys/devices/system/cpu/online lists those that are.")]
    CpuOffline(u32),
    #[error("cannot run {command}: {error}\nCheck its name, its permissions and PATH.")]
    Exec { command: String, error: io::Error },
    #[error(
        "cannot pause the command to look up its symbols: ptrace: {0}\n\
         Allow ptrace (kernel.yama.ptrace_scope, seccomp), or start the program and use -p."
    )]
    Ptrace(io::Error),
    #[error(
        "the command ended before its libraries were loaded ({0})\nCheck that it runs by itself."
    )]
    EndedEarly(ExitStatus),
    #[error("interrupted before the recording began")]
    Interrupted,

    #[error(
        "the triggers need {} hardware breakpoints, and a CPU has 4: {}\n\
         Use fewer, or single one out by its mangled name or its address.",
        .0.len(), .0.join(", ")
    )]
    TooManyBreakpoints(Vec<String>),
    #[error(
        "the filters need {needed} address ranges, and this CPU has {available}\n\
         Use fewer, or cover neighbouring functions with one `--filter FIRST,LAST`."
    )]
    TooManyFilters { needed: usize, available: usize },
    #[error(
        "the kernel cannot filter by a program's symbols while whole CPUs are traced\n\
         Leave out -a and -C, or filter by kernel symbols."
    )]
    FileFilterOnCpus,
    #[error(
        "the kernel cannot filter by `{0}`, whose page is also mapped as data\n\
         Link with `-Wl,-z,separate-code`, or filter by another function."
    )]
    FilterInDataPage(String),
    #[error("cannot use {path} as a FIFO: {error}\nMake it with `mkfifo`.")]
    Fifo { path: PathBuf, error: io::Error },

    #[error("cannot write the recording: {0}\nFree some space, or record elsewhere with -o.")]
    Write(io::Error),
    #[error("cannot {0}: {1}")]
    System(&'static str, io::Error),
}

impl RecordError {
    /// For `map_err` on a call that has no more specific explanation.
    pub(super) fn while_trying_to(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => Obstacle::TooManyFiles.into(),
            _ => Self::System(action, error),
        }
    }
}
