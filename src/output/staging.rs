//! Keeps a file out of sight until it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".ptrace-rs-";

pub struct Staging {
    /// `None` for a file without a name, which not even SIGKILL can leave behind.
    name: Option<TempPath>,
    target: PathBuf,
}

fn directory_of(target: &Path) -> &Path {
    target.parent().unwrap_or(Path::new("/"))
}

impl Staging {
    pub fn create(target: PathBuf) -> io::Result<(File, Self)> {
        if let Some(file) = create_unnamed(directory_of(&target)) {
            return Ok((file, Self { name: None, target }));
        }
        let staged = Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory_of(&target));
        let (file, name) = staged.map_err(|failure| io::Error::from(failure.kind()))?.into_parts();
        Ok((file, Self { name: Some(name), target }))
    }

    pub fn publish(self, file: &File) -> io::Result<()> {
        // A link cannot replace a file, so it gets another name first.
        let link_anywhere = || {
            Builder::new()
                .prefix(PREFIX)
                .make_in(directory_of(&self.target), |path| link(file, path))
        };
        let name =
            self.name.map_or_else(|| link_anywhere().map(|linked| linked.into_temp_path()), Ok)?;
        name.persist(self.target).map_err(|failure| failure.error)
    }
}

fn own_name(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(target_os = "linux")]
fn create_unnamed(directory: &Path) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let file =
        File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(directory).ok();
    file.filter(|file| own_name(file).exists())
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed(_: &Path) -> Option<File> {
    None
}

fn link(file: &File, path: &Path) -> io::Result<()> {
    use nix::fcntl::{AT_FDCWD, AtFlags};
    Ok(nix::unistd::linkat(AT_FDCWD, &own_name(file), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)?)
}
