//! The recording's directory: private to its owner, and never made at an earlier one's expense.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use tempfile::{NamedTempFile, TempDir};

use crate::recording::format::MAGIC;
use crate::recording::format::entry::{
    BUILD_IDS, CLOCKS, DATA, KCORE_DIR, MEMORY, SNAPSHOTS, SYMFS, VERSION,
};
use crate::recording::under;

const OWNER_ONLY_DIRECTORY: u32 = 0o700;
const OWNER_ONLY_FILE: u32 = 0o600;
/// Where the recording before last waits to be deleted, so that deleting does not delay the start.
const DISCARDED: &str = ".discarded";
const OWN_ENTRIES: [&str; 9] =
    [DATA, VERSION, KCORE_DIR, SYMFS, BUILD_IDS, MEMORY, CLOCKS, SNAPSHOTS, DISCARDED];

#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error(
        "{0} is in the way, and is not just a recording\nMove it, or choose another name with -o."
    )]
    NotARecording(PathBuf),
    #[error("another recorder is writing {0}\nWait for it, or choose another name with -o.")]
    InUse(PathBuf),
    #[error("cannot create {0}: {1}\nName a place that you can write to with -o.")]
    Create(PathBuf, io::Error),
}

/// Built under a temporary name, so that a start that fails leaves earlier recordings alone.
pub struct RecordingDirectory {
    destination: PathBuf,
    staging: Option<TempDir>,
    _lock: Option<Flock<File>>,
}

impl RecordingDirectory {
    pub fn stage(destination: &Path) -> Result<Self, DirectoryError> {
        // Drops a trailing slash, which would put `.old` inside.
        let destination: PathBuf = destination.components().collect();
        let failed = |error| DirectoryError::Create(destination.clone(), error);
        let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
            return Err(DirectoryError::NotARecording(destination));
        };
        check_replaceable(&destination)?;
        let staging = tempfile::Builder::new()
            .prefix(&OsString::from_iter([".".as_ref(), name, ".".as_ref()]))
            .permissions(Permissions::from_mode(OWNER_ONLY_DIRECTORY))
            .tempdir_in(Path::new(".").join(parent))
            .map_err(|error| failed(error.kind().into()))?;
        // Some file systems cannot lock a directory. That only loses the check for a second writer.
        let handle = File::open(staging.path()).map_err(failed)?;
        let lock = Flock::lock(handle, FlockArg::LockExclusiveNonblock).ok();
        ImageStore(staging.path().to_owned()).lay_out().map_err(failed)?;
        Ok(Self { destination, staging: Some(staging), _lock: lock })
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    fn path(&self) -> &Path {
        self.staging.as_ref().map_or(&self.destination, TempDir::path)
    }

    pub fn create_file(&self, relative: &str) -> io::Result<File> {
        self.images().create_file(relative)
    }

    /// Valid until the directory is published.
    pub fn images(&self) -> ImageStore {
        ImageStore(self.path().to_owned())
    }

    /// Gives the directory its name, and says where the recording that had it went.
    pub fn publish(&mut self) -> Result<Option<PathBuf>, DirectoryError> {
        let failed = |error| DirectoryError::Create(self.destination.clone(), error);
        check_replaceable(&self.destination)?;
        let earlier = exists(&self.destination).then(|| with_old_suffix(&self.destination));
        if let Some(old) = &earlier {
            if exists(old) {
                fs::rename(old, self.path().join(DISCARDED)).map_err(failed)?;
            }
            fs::rename(&self.destination, old).map_err(failed)?;
        }
        fs::rename(self.path(), &self.destination).map_err(failed)?;
        self.staging.take().map(TempDir::keep);
        Ok(earlier)
    }
}

/// Adds code to a recording's directory. Each file appears whole or not at all.
#[derive(Clone)]
pub struct ImageStore(pub PathBuf);

impl ImageStore {
    /// Makes the folders that every recording has.
    pub fn lay_out(&self) -> io::Result<()> {
        create_directories(&self.0.join(SYMFS))?;
        create_directories(&self.0.join(BUILD_IDS))?;
        // Given --symfs, this is the only place where perf looks for its build-id cache.
        symlink(format!("../{BUILD_IDS}"), self.0.join(SYMFS).join(".debug"))
    }

    /// The full path of an entry, whose folder then exists.
    pub fn prepare(&self, entry: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.0.join(entry);
        create_directories(path.parent().unwrap_or(&self.0))?;
        Ok(path)
    }

    pub fn create_file(&self, entry: impl AsRef<Path>) -> io::Result<File> {
        let mut options = File::options();
        options.write(true).create_new(true).mode(OWNER_ONLY_FILE);
        options.open(self.prepare(entry)?)
    }

    /// Deletes the recording before last, which [`RecordingDirectory::publish`] only set aside.
    pub fn remove_discarded(&self) {
        let path = self.0.join(DISCARDED);
        let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    }

    pub fn add_by_path(&self, recorded_path: &Path, content: impl io::Read) -> io::Result<()> {
        self.add(&entry_by_path(recorded_path), content)
    }

    pub fn add_by_build_id(&self, id: &[u8], kind: &str, content: impl io::Read) -> io::Result<()> {
        self.add(&entry_by_build_id(id, kind), content)
    }

    #[cfg(recorder)]
    pub fn create_memory_copy(&self, copy: super::memory::MemoryCopy) -> io::Result<File> {
        create_directories(&self.0.join(MEMORY))?;
        File::create(self.0.join(MEMORY).join(copy.file_name()))
    }

    pub fn add(&self, entry: &Path, mut content: impl io::Read) -> io::Result<()> {
        let path = self.prepare(entry)?;
        let mut copy = NamedTempFile::new_in(path.parent().unwrap_or(&self.0))?;
        io::copy(&mut content, copy.as_file_mut())?;
        copy.persist(path)?;
        Ok(())
    }
}

/// Where a recording keeps the file that had this path.
pub fn entry_by_path(recorded_path: &Path) -> PathBuf {
    under(Path::new(SYMFS), recorded_path)
}

/// An entry as perf's build-id cache has it. `kind` is `elf` or `vdso`.
pub fn entry_by_build_id(id: &[u8], kind: &str) -> PathBuf {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (head, tail) = hex.split_at(hex.len().min(2));
    format!("{BUILD_IDS}/.build-id/{head}/{tail}/{kind}").into()
}

fn create_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY_DIRECTORY).create(path)
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn with_old_suffix(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".old");
    name.into()
}

/// Publishing renames `destination` and deletes its `.old`, so both must be finished recordings.
fn check_replaceable(destination: &Path) -> Result<(), DirectoryError> {
    if !exists(destination) {
        return Ok(());
    }
    for path in [destination.to_owned(), with_old_suffix(destination)] {
        match is_recording(&path) {
            Ok(true) if is_locked(&path) => return Err(DirectoryError::InUse(path)),
            Ok(true) => {}
            Ok(false) => return Err(DirectoryError::NotARecording(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(DirectoryError::Create(path, error)),
        }
    }
    Ok(())
}

/// An empty file or directory counts, because `mktemp` makes those.
fn is_recording(path: &Path) -> io::Result<bool> {
    let kind = path.symlink_metadata()?.file_type();
    if kind.is_file() {
        let mut magic = Vec::new();
        File::open(path)?.take(8).read_to_end(&mut magic)?;
        return Ok(magic.is_empty() || magic == MAGIC);
    }
    if !kind.is_dir() {
        return Ok(false);
    }
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let is_own = |name: &OsString| OWN_ENTRIES.iter().any(|own| name == own);
    let data = path.join(DATA);
    Ok(names.is_empty() || (names.iter().all(is_own) && data.is_file() && is_recording(&data)?))
}

fn is_locked(path: &Path) -> bool {
    let try_lock = |file| Flock::lock(file, FlockArg::LockSharedNonblock);
    matches!(File::open(path).map(try_lock), Ok(Err((_, Errno::EWOULDBLOCK))))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn record(path: &Path, content: &str) -> Result<RecordingDirectory, DirectoryError> {
        let mut directory = RecordingDirectory::stage(path)?;
        write!(directory.create_file("data").unwrap(), "PERFILE2{content}").unwrap();
        directory.publish()?;
        directory.images().remove_discarded();
        Ok(directory)
    }

    #[test]
    fn the_last_recording_is_kept_as_old_and_a_failed_start_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for content in ["first", "second", "third"] {
            record(&folder.path().join("perf.data/"), content).unwrap();
        }
        drop(RecordingDirectory::stage(&folder.path().join("perf.data")).unwrap());
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(read("perf.data/data"), "PERFILE2third");
        assert_eq!(read("perf.data.old/data"), "PERFILE2second");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        assert!(!folder.path().join("perf.data").join(DISCARDED).exists());
    }

    #[test]
    fn other_files_and_a_running_recording_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("perf.data");
        let running = record(&path, "running").unwrap();
        assert!(matches!(record(&path, ""), Err(DirectoryError::InUse(_))));
        drop(running);
        fs::write(path.join("notes.txt"), "mine").unwrap();
        for taken in [&path, &path.join("notes.txt"), Path::new("/dev/null"), Path::new(".")] {
            assert!(matches!(record(taken, ""), Err(DirectoryError::NotARecording(_))));
        }
    }
}
