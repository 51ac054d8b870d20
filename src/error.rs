//! Why a recording could not be decoded. Damage inside the trace is no error: it becomes a gap.

use std::io;
use std::path::{Path, PathBuf};

/// A failure, worded for the user, with the remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input could not be read.
    #[error("cannot read {}: {source}{}", path.display(), read_remedy(source))]
    #[non_exhaustive]
    Read {
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// An output could not be written.
    #[error("cannot write {}: {source}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// An input is not an Intel PT recording that can be decoded.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The selection matches nothing in the recording.
    #[error("{0}")]
    Selection(String),
    /// The system refused to start the worker threads.
    #[error("cannot start the worker threads: {0}; ask for fewer with --threads")]
    Threads(String),
}

/// The result of a fallible call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

fn read_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => {
            "; run as its owner, or take it over with `sudo chown -R`"
        }
        _ => "",
    }
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }

    pub(crate) fn format(path: &Path, problem: impl Into<String>) -> Self {
        Self::Format { path: path.to_owned(), problem: problem.into() }
    }
}
