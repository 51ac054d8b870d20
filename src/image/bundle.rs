//! Copies the code that a recording needs, from wherever it was found, into a recording's directory.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::debug::files::DebugFiles;
use super::images::Images;
use super::jit;
use super::location::ImageId;
use crate::recording::directory::ImageStore;
use crate::recording::memory::{is_anonymous, jitdump_owner};
use crate::recording::{Capture, FileId};

impl Images {
    pub fn kcore_directory(&self) -> Option<&Path> {
        self.paths.kcore_dir.as_deref().filter(|directory| directory.is_dir())
    }

    /// Gives the mapped files that were not found. It stops when `check` fails.
    pub fn bundle(
        &self,
        capture: &Capture,
        store: &ImageStore,
        check: impl Fn() -> io::Result<()>,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let (mut saved, mut missing) = (BTreeSet::new(), BTreeSet::new());
        for (index, file) in (0..).zip(&capture.history.tasks.spaces.files) {
            check()?;
            let is_file = file.path.is_absolute()
                && !is_anonymous(&file.path)
                && jitdump_owner(&file.path).is_none();
            let Some(elf) = self.elf(ImageId::of_file(FileId(index))) else {
                missing.extend(is_file.then(|| file.path.clone()));
                continue;
            };
            missing.extend((is_file && elf.is_cut_short()).then(|| file.path.clone()));
            match (is_file && saved.insert(&file.path), elf.build_id()) {
                (true, _) => store.add_by_path(&file.path, elf.bytes())?,
                (false, Some(id)) => {
                    store.add_by_build_id(id, if is_file { "elf" } else { "vdso" }, elf.bytes())?
                }
                (false, None) => {}
            }
            if !is_file && file.build_id.is_none() {
                store.add_by_path(&file.path, elf.bytes())?;
            }
            for (path, debug_file) in DebugFiles::new(&file.path, &self.paths).all(elf) {
                store.add_by_path(&path, debug_file.bytes())?;
            }
        }
        for (_, path, (log, _)) in
            jit::dumps(capture, &self.paths).into_iter().chain(jit::perf_maps(capture, &self.paths))
        {
            store.add_by_path(&path, &log[..])?;
        }
        if let Some((id, names)) =
            capture.history.kernel.build_id.as_ref().zip(self.kernel.bare_names())
        {
            store.add_by_build_id(id, "kallsyms", names)?;
        }
        Ok(missing)
    }
}
