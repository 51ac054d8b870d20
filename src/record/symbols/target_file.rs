//! A program or library in which triggers and filters are looked up.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::image::{self, ElfFile};
use crate::record::procfs::{self, open_mapped_file, path_of_descriptor};
use crate::recording::write::ProcessMapping;

pub(crate) struct TargetFile {
    /// The path as `/proc/PID/maps` gives it.
    pub path: PathBuf,
    pub file: File,
    pub code: image::Binary,
    inode: u64,
    device: (u32, u32),
}

impl TargetFile {
    fn new(path: PathBuf, file: File) -> io::Result<Rc<Self>> {
        let metadata = file.metadata()?;
        Ok(Rc::new(Self {
            code: image::Binary::installed_at(&path, ElfFile::open(&path_of_descriptor(&file))?),
            path,
            file,
            inode: metadata.ino(),
            device: (libc::major(metadata.dev()), libc::minor(metadata.dev())),
        }))
    }

    pub fn open(path: &Path) -> io::Result<Rc<Self>> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        Self::new(path.canonicalize()?, File::open(path)?)
    }

    pub fn of_mapping(pid: u32, mapping: &ProcessMapping) -> Option<Rc<Self>> {
        Self::new(mapping.path.clone(), open_mapped_file(pid, mapping)?).ok()
    }

    /// A process's program, then its libraries unless `only_program`.
    pub fn of_process(pid: u32, only_program: bool) -> Vec<Rc<Self>> {
        let program = procfs::program_path(pid);
        let is_program = |mapping: &ProcessMapping| Some(&mapping.path) == program.as_ref();
        let mut mappings = procfs::executable_mappings(pid);
        mappings.retain(|mapping| is_program(mapping) || !only_program);
        mappings.sort_by_key(|mapping| !is_program(mapping));
        mappings.dedup_by_key(|mapping| mapping.inode);
        mappings.iter().filter_map(|mapping| Self::of_mapping(pid, mapping)).collect()
    }

    /// On btrfs and overlayfs a mapping names another device than `stat` does.
    pub fn is_mapped_by(&self, mapping: &ProcessMapping) -> bool {
        let has_same_name = mapping.path.file_name() == self.path.file_name();
        mapping.has_inode(self.inode) && (mapping.device == self.device || has_same_name)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, self.device) == (other.inode, other.device)
    }

    /// The file offset of a linked address, if there is code at it.
    pub fn code_offset(&self, address: u64) -> Option<u64> {
        let mut code = self.code.elf.segments().iter().filter(|segment| segment.is_code);
        let is_code = code.any(|segment| segment.addresses.contains(&address));
        self.code.elf.file_offset(address).filter(|_| is_code)
    }
}
