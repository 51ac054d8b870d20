//! Saves the code that ran into the recording.
//!
//! A file is opened as soon as its mapping is seen, so that it cannot be deleted or rebuilt under
//! us. It is copied only once there is trace to go with it, and by another thread.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use super::jit_saver::JitSaver;
use super::procfs::{self, open_mapped_file, path_of_descriptor};
use super::sys;
use crate::image::debug::files::DebugFiles;
use crate::image::{ElfFile, SearchPaths};
use crate::recording::write::{ImageIdentity, ImageStore, ProcessMapping};

const VDSO: &str = "[vdso]";
/// Files are copied early rather than hold more descriptors than this.
const MAX_HELD_FILES: usize = 512;

struct HeldFile {
    file: File,
    path: PathBuf,
    /// Set when another file has already been saved under the same path.
    by_build_id: Option<Vec<u8>>,
}

struct Copier {
    queue: mpsc::Sender<HeldFile>,
    thread: JoinHandle<Vec<(PathBuf, io::Error)>>,
}

#[derive(PartialEq, Eq, Hash)]
struct FileKey {
    path: PathBuf,
    inode: u64,
    /// Tells a rebuilt file from the earlier one whose inode number it was given.
    modified: (i64, i64),
}

#[derive(Default)]
pub(super) struct ImageSaver {
    pub jit: JitSaver,
    build_ids: HashMap<FileKey, Option<Vec<u8>>>,
    saved_paths: HashSet<PathBuf>,
    vdso_build_id: Option<Vec<u8>>,
    identities: Vec<ImageIdentity>,
    held: Vec<HeldFile>,
    copier: Option<Copier>,
    missing: HashSet<PathBuf>,
}

pub(super) struct SavedImages {
    pub missing: Vec<PathBuf>,
    /// The first error in copying.
    pub error: Option<io::Error>,
}

impl ImageSaver {
    /// The vDSO has no file, and is small enough to save at once.
    pub fn save_vdso(&mut self, store: &ImageStore) -> io::Result<()> {
        let own_mappings = procfs::executable_mappings(std::process::id());
        let Some(mapping) = own_mappings.iter().find(|own| own.path == Path::new(VDSO)) else {
            return Ok(());
        };
        let flags = nix::sys::memfd::MFdFlags::MFD_CLOEXEC;
        let mut image = File::from(nix::sys::memfd::memfd_create("vdso", flags)?);
        image.write_all(&sys::vdso(mapping.length as usize)?)?;
        image.rewind()?;
        if let Some(id) = ElfFile::open(&path_of_descriptor(&image))?.build_id() {
            store.add_by_build_id(id, "vdso", &mut image)?;
            self.vdso_build_id = Some(id.to_vec());
            self.identities.push(ImageIdentity { path: VDSO.into(), build_id: id.to_vec() });
        }
        Ok(())
    }

    /// Opens a mapping's file and keeps it open for copying. Returns its build id.
    pub fn note(&mut self, pid: u32, mapping: &ProcessMapping) -> Option<&[u8]> {
        self.jit.note(pid, mapping);
        if mapping.path == Path::new(VDSO) {
            // A 32-bit process has a different one.
            return self.vdso_build_id.as_deref().filter(|_| mapping.start >> 32 != 0);
        }
        if mapping.inode == 0 {
            return None;
        }
        let Some(file) = open_mapped_file(pid, mapping) else {
            self.missing.insert(mapping.path.clone());
            return None;
        };
        let metadata = file.metadata().ok()?;
        let key = FileKey {
            path: mapping.path.clone(),
            inode: mapping.inode,
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        };
        if self.build_ids.contains_key(&key) {
            return self.build_ids[&key].as_deref();
        }
        let build_id = self.hold(file, &mapping.path);
        self.build_ids.entry(key).or_insert(build_id).as_deref()
    }

    fn hold(&mut self, file: File, path: &Path) -> Option<Vec<u8>> {
        // What is not ELF is a JIT's arena, whose content at any one moment would mislead.
        let elf = ElfFile::open(&path_of_descriptor(&file)).ok()?;
        let build_id = elf.build_id().map(<[u8]>::to_vec);
        let path = path.to_owned();
        let is_first = self.saved_paths.insert(path.clone());
        if let Some(build_id) = build_id.clone().filter(|_| is_first) {
            let path = path.clone();
            self.identities.push(ImageIdentity { path, build_id });
        }
        if is_first || build_id.is_some() {
            self.held.push(HeldFile {
                file,
                path,
                by_build_id: build_id.clone().filter(|_| !is_first),
            });
        }
        if self.held.len() > MAX_HELD_FILES {
            self.copy_held();
        }
        build_id
    }

    /// Starts the thread that copies files. The directory must have its final name.
    pub fn start_copier(&mut self, store: ImageStore) -> io::Result<()> {
        let (queue, jobs) = mpsc::channel::<HeldFile>();
        let thread = thread::Builder::new().name("images".into()).spawn(move || {
            store.remove_discarded();
            let failure = |mut job: HeldFile| {
                let copied = match &job.by_build_id {
                    Some(id) => store.add_by_build_id(id, "elf", &mut job.file),
                    None => store.add_by_path(&job.path, &mut job.file),
                };
                let elf = ElfFile::open(&path_of_descriptor(&job.file));
                let debug_files =
                    elf.map(|elf| DebugFiles::new(&job.path, &SearchPaths::default()).all(&elf));
                let add = |(path, file): (PathBuf, ElfFile)| store.add_by_path(&path, file.bytes());
                let copied =
                    copied.and_then(|()| debug_files.into_iter().flatten().try_for_each(add));
                copied.err().map(|error| (job.path, error))
            };
            jobs.into_iter().filter_map(failure).collect()
        })?;
        self.copier = Some(Copier { queue, thread });
        Ok(())
    }

    /// Hands the files that are held open to the copying thread.
    pub fn copy_held(&mut self) {
        if let Some(copier) = &self.copier {
            let refused = self.held.drain(..).filter_map(|job| copier.queue.send(job).err());
            self.missing.extend(refused.map(|job| job.0.path));
        }
    }

    pub fn identities(&self) -> &[ImageIdentity] {
        &self.identities
    }

    /// Copies what is left, and waits for that.
    pub fn finish(mut self) -> SavedImages {
        self.copy_held();
        // A process that had already exited may have hidden a file that another one showed.
        self.missing.retain(|path| !self.saved_paths.contains(path));
        let failures = self.copier.map_or_else(Vec::new, |Copier { queue, thread }| {
            drop(queue);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let (not_copied, errors): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
        let mut missing: Vec<_> = self.missing.into_iter().chain(not_copied).collect();
        missing.sort();
        SavedImages { missing, error: errors.into_iter().next() }
    }
}
