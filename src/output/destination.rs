//! What an output's path stands for: a file to replace, or a stream to add to.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::{FromRawFd, RawFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::staging::Staging;

#[derive(PartialEq, Eq)]
pub enum Destination {
    /// One of this process, named as `-`, `/dev/stdout` or `/dev/fd/3`. To open its file
    /// again would lose the position and the append mode that the shell gave it.
    Descriptor(RawFd),
    /// A FIFO, a device, or another process's descriptor.
    Stream(PathBuf),
    /// A regular file or a free name, after any symbolic links.
    File(PathBuf),
}

impl Destination {
    pub const STANDARD_OUTPUT: Self = Self::Descriptor(libc::STDOUT_FILENO);

    pub fn of(path: &Path) -> Self {
        /// As many as Linux follows.
        const MAX_LINKS: usize = 40;
        if path == Path::new("-") {
            return Self::STANDARD_OUTPUT;
        }
        // Links are followed one by one, since the last of `/dev/stdout` leads past the descriptor.
        let mut target = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        for _ in 0..MAX_LINKS {
            let Some(Ok(folder)) = target.parent().map(fs::canonicalize) else { break };
            let number = target.file_name().and_then(|name| name.to_str()?.parse().ok());
            match number {
                Some(number) if lists_own_descriptors(&folder) => return Self::Descriptor(number),
                Some(_) if folder.starts_with("/proc") => return Self::Stream(target),
                _ => {}
            }
            let Ok(link) = fs::read_link(&target) else {
                let is_stream = fs::metadata(&target).is_ok_and(|file| !file.is_file());
                return match target.file_name() {
                    Some(name) if !is_stream && !ends_in_slash(&target) => {
                        Self::of_file(folder.join(name))
                    }
                    _ => Self::Stream(target),
                };
            };
            target = folder.join(link);
        }
        // Opening it will say what is wrong.
        Self::Stream(target)
    }

    /// With `--stats out >out`, replacing the file would lose what is printed to it.
    fn of_file(path: PathBuf) -> Self {
        use nix::sys::stat::{FileStat, fstat, stat};
        let identity =
            |file: nix::Result<FileStat>| file.ok().map(|file| (file.st_dev, file.st_ino));
        match identity(stat(&path)) {
            None => Self::File(path),
            file if file == identity(fstat(io::stdout())) => Self::STANDARD_OUTPUT,
            file if file == identity(fstat(io::stderr())) => Self::Descriptor(libc::STDERR_FILENO),
            _ => Self::File(path),
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, &Self::Descriptor(number) if duplicate(number).is_ok_and(|file| file.is_terminal()))
    }

    /// Only a file is staged.
    pub(super) fn open(self) -> io::Result<(File, Option<Staging>)> {
        match self {
            Self::Descriptor(number) => Ok((duplicate(number)?, None)),
            Self::Stream(path) => Ok((File::options().append(true).open(path)?, None)),
            Self::File(path) => Staging::create(path).map(|(file, staging)| (file, Some(staging))),
        }
    }
}

fn ends_in_slash(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// `folder` is canonical.
fn lists_own_descriptors(folder: &Path) -> bool {
    let names = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"];
    names.iter().any(|name| fs::canonicalize(name).is_ok_and(|own| own == folder))
}

fn duplicate(number: RawFd) -> io::Result<File> {
    // SAFETY: these commands take no pointers, and fail on a closed descriptor.
    let control = |command| Errno::result(unsafe { libc::fcntl(number, command, 0) });
    if !control(libc::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY) {
        return Err(io::Error::other(format!(
            "descriptor {number} is not open for writing; open it as in `{number}>FILE`"
        )));
    }
    let copy = control(libc::F_DUPFD_CLOEXEC)?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}
