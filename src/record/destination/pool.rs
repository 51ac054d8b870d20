//! One copy of each file of code, which all the snapshots that need it link to.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use tempfile::{NamedTempFile, TempPath};

use super::budget::{BLOCK, Budget, Charge};
use super::placement::debug_files;
use crate::record::code::Image;

/// It is deleted when this is dropped, though links to it stay.
pub(super) struct Pooled {
    pub path: TempPath,
    _charge: Charge,
}

pub(super) struct Copies {
    image: Weak<Image>,
    pub file: Pooled,
    /// Each with its entry in a recording.
    pub debug_files: Vec<(PathBuf, Pooled)>,
}

pub(super) struct Pool {
    pub folder: PathBuf,
    budget: Budget,
    /// By the image's address, which its weak reference keeps from being used again.
    copies: FxHashMap<usize, Copies>,
}

impl Pool {
    pub fn new(folder: PathBuf, budget: Budget) -> Self {
        Self { folder, budget, copies: FxHashMap::default() }
    }

    pub fn get(&self, image: &Arc<Image>) -> Option<&Copies> {
        self.copies.get(&Arc::as_ptr(image).addr())
    }

    /// `spare` is how much of the budget debug files must leave over.
    pub fn add(&mut self, image: &Arc<Image>, spare: u64) -> io::Result<()> {
        if self.get(image).is_some() {
            return Ok(());
        }
        let copies = image.copy_with(|source: &File| {
            let file = self.copy(source, image.size)?;
            let wanted = debug_files(image, source).into_iter();
            let debug_files = wanted.filter_map(|(entry, file)| {
                let size = Some(file.bytes().len() as u64)
                    .filter(|size| size + spare <= self.budget.left())?;
                Some((entry, self.copy(file.bytes(), size).ok()?))
            });
            Ok(Copies { image: Arc::downgrade(image), file, debug_files: debug_files.collect() })
        })?;
        self.copies.insert(Arc::as_ptr(image).addr(), copies);
        Ok(())
    }

    fn copy(&self, mut content: impl Read, size: u64) -> io::Result<Pooled> {
        let charge = self.budget.charge(size.next_multiple_of(BLOCK))?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut content, file.as_file_mut())?;
        file.as_file().sync_data()?;
        Ok(Pooled { path: file.into_temp_path(), _charge: charge })
    }

    /// Deletes the code that no process has mapped and no kept snapshot has.
    pub fn forget_unused(&mut self) {
        self.copies.retain(|_, copies| copies.image.strong_count() > 0);
    }
}
