//! Decides where in a recording's directory each file of code goes.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use crate::image::debug::files::DebugFiles;
use crate::image::{ElfFile, SearchPaths};
use crate::record::code::Image;
use crate::record::procfs::path_of_descriptor;
use crate::recording::directory::{entry_by_build_id, entry_by_path};
use crate::recording::write::ImageIdentity;

pub(super) enum Place {
    New(PathBuf),
    /// The recording has this file already.
    Known,
    /// Another file has its path, and it has no build id to be told from that one by.
    Taken,
}

#[derive(Default)]
pub(super) struct Placement {
    /// For each entry, the build id of its file, or else the size.
    entries: HashMap<PathBuf, Result<Vec<u8>, u64>>,
    /// Of the files that are stored by path, and of the vDSO.
    pub identities: Vec<ImageIdentity>,
}

impl Placement {
    /// The first file with a path is stored under it, and any other under its build id.
    pub fn place(&mut self, image: &Image) -> Place {
        let identity = image.build_id.clone().ok_or(image.size);
        let kind = if image.is_vdso() { "vdso" } else { "elf" };
        let by_path = (!image.is_vdso()).then(|| entry_by_path(&image.path));
        let by_build_id = image.build_id.as_ref().map(|id| entry_by_build_id(id, kind));
        for (index, entry) in by_path.into_iter().chain(by_build_id).enumerate() {
            match self.entries.get(&entry) {
                Some(known) if *known == identity => return Place::Known,
                Some(_) => continue,
                None => self.entries.insert(entry.clone(), identity.clone()),
            };
            if let (0, Ok(build_id)) = (index, identity) {
                self.identities.push(ImageIdentity { path: image.path.clone(), build_id });
            }
            return Place::New(entry);
        }
        Place::Taken
    }

    pub fn has_path(&self, path: &std::path::Path) -> bool {
        self.entries.contains_key(&entry_by_path(path))
    }
}

/// The separate debug files that this machine has for an image, each with its entry.
pub(super) fn debug_files(image: &Image, source: &File) -> Vec<(PathBuf, ElfFile)> {
    let Ok(elf) = ElfFile::open(&path_of_descriptor(source)) else { return Vec::new() };
    let found = DebugFiles::new(&image.path, &SearchPaths::default()).all(&elf);
    found.into_iter().map(|(path, file)| (entry_by_path(&path), file)).collect()
}
