//! Holds on to the files that are mapped, until a recording needs copies of them.
//!
//! A file is opened as soon as its mapping is seen, so that it cannot be deleted or rebuilt under us.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::procfs::{self, open_mapped_file, path_of_descriptor};
use super::sys;
use crate::image::ElfFile;
use crate::recording::write::ProcessMapping;

const VDSO: &str = "[vdso]";

/// An ELF file that a process has mapped.
pub(super) struct Image {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    pub size: u64,
    /// Tells a rebuilt file from the earlier one whose inode number it was given.
    modified: (i64, i64),
    /// Until it has been copied.
    source: Mutex<Option<File>>,
    is_requested: AtomicBool,
}

impl Image {
    /// What is not ELF is a JIT's arena, whose content at any one moment would mislead.
    fn open(file: File, path: &Path) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        let elf = ElfFile::open(&path_of_descriptor(&file)).ok()?;
        Some(Self {
            path: path.to_owned(),
            build_id: elf.build_id().map(<[u8]>::to_vec),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            source: Mutex::new(Some(file)),
            is_requested: AtomicBool::new(false),
        })
    }

    pub fn is_vdso(&self) -> bool {
        self.path == Path::new(VDSO)
    }

    /// True the first time.
    pub fn request(&self) -> bool {
        !self.is_requested.swap(true, Ordering::Relaxed)
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }

    /// Lends the file to `copy`, and closes it if that succeeds.
    pub fn copy_with<T>(&self, copy: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let mut source = self.source.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut file = source.as_ref().ok_or(io::ErrorKind::NotFound)?;
        file.rewind()?;
        copy(file).inspect(|_| *source = None)
    }
}

/// What is behind a mapping.
#[derive(Clone)]
pub(super) enum Code {
    /// Memory, or a file that is no program.
    Nothing,
    /// A file that could not be opened.
    Missing(Arc<Path>),
    Held(Arc<Image>),
}

impl Code {
    pub fn build_id(&self) -> Option<&[u8]> {
        self.image()?.build_id.as_deref()
    }

    pub fn image(&self) -> Option<&Arc<Image>> {
        match self {
            Self::Held(image) => Some(image),
            Self::Nothing | Self::Missing(_) => None,
        }
    }
}

pub(super) struct Library {
    /// By path and inode.
    images: HashMap<(PathBuf, u64), Arc<Image>>,
    vdso: Option<Arc<Image>>,
}

impl Library {
    pub fn new() -> io::Result<Self> {
        Ok(Self { images: HashMap::new(), vdso: own_vdso()?.map(Arc::new) })
    }

    pub fn find(&mut self, pid: u32, mapping: &ProcessMapping) -> Code {
        if mapping.path == Path::new(VDSO) {
            // A 32-bit process has a different one.
            let vdso = self.vdso.clone().filter(|_| mapping.start >> 32 != 0);
            return vdso.map_or(Code::Nothing, Code::Held);
        }
        if mapping.inode == 0 {
            return Code::Nothing;
        }
        let key = (mapping.path.clone(), mapping.inode);
        let known = self.images.get(&key).cloned();
        // A process that has already exited hides its files, but another may have shown them.
        let Some(file) = open_mapped_file(pid, mapping) else {
            return known.map_or_else(|| Code::Missing(key.0.into()), Code::Held);
        };
        let modified = file.metadata().ok().map(|file| (file.mtime(), file.mtime_nsec()));
        if let Some(known) = known.filter(|known| Some(known.modified) == modified) {
            return Code::Held(known);
        }
        let Some(image) = Image::open(file, &mapping.path).map(Arc::new) else {
            return Code::Nothing;
        };
        self.images.insert(key, image.clone());
        Code::Held(image)
    }

    pub fn len(&self) -> usize {
        self.images.len()
    }

    /// The files that still take a descriptor, and that nobody has asked for.
    pub fn unrequested(&self) -> impl Iterator<Item = &Arc<Image>> {
        self.images.values().filter(|image| !image.is_requested())
    }

    /// Closes the files that no mapping refers to any more.
    pub fn forget_unused(&mut self) {
        self.images.retain(|_, image| Arc::strong_count(image) > 1);
    }
}

/// The vDSO has no file, but is the same in every 64-bit process.
fn own_vdso() -> io::Result<Option<Image>> {
    let own_mappings = procfs::executable_mappings(std::process::id());
    let Some(mapping) = own_mappings.iter().find(|own| own.path == Path::new(VDSO)) else {
        return Ok(None);
    };
    let flags = nix::sys::memfd::MFdFlags::MFD_CLOEXEC;
    let mut file = File::from(nix::sys::memfd::memfd_create("vdso", flags)?);
    file.write_all(&sys::vdso(mapping.length as usize)?)?;
    Ok(Image::open(file, Path::new(VDSO)).filter(|image| image.build_id.is_some()))
}
