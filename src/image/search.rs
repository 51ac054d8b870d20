//! Finds the file that a recording's mapping stood for.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::elf::ElfFile;
use crate::recording::format::entry;
use crate::recording::memory::is_anonymous;
use crate::recording::{Capture, MappedFile, snapshots, under};

pub const VDSO: &str = "[vdso]";

/// Where the user says that the code is.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    pub symfs: Vec<PathBuf>,
    pub build_id_dirs: Vec<PathBuf>,
    pub kcore_dir: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
}

/// Why a mapping has no code.
#[derive(Hash)]
pub enum Missing {
    NotFound,
    /// This file has the right name, but another build id.
    Rebuilt(PathBuf),
    /// This file has the right name, but cannot be used, for this reason.
    Unusable(PathBuf, &'static str),
    NoFile,
}

/// Where perf's build-id cache keeps a link to a file's directory.
pub fn build_id_link(cache: &Path, build_id: &[u8]) -> PathBuf {
    let digits = hex(build_id);
    let (first, rest) = digits.split_at(digits.len().min(2));
    cache.join(".build-id").join(first).join(rest)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Old versions of perf pad short build ids with zeros.
pub fn has_build_id(elf: &ElfFile, recorded: &[u8]) -> bool {
    let padding = elf.build_id().and_then(|id| recorded.strip_prefix(&id[..id.len().min(20)]));
    padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}

impl SearchPaths {
    /// Adds the recording's own directories and perf's cache after the user's.
    pub(super) fn with_defaults(mut self, capture: &Capture) -> Self {
        if let Some(directory) = &capture.directory {
            let all = snapshots::code_directories(directory);
            self.symfs.extend(all.iter().map(|directory| directory.join(entry::SYMFS)));
            self.build_id_dirs.extend(all.iter().map(|directory| directory.join(entry::BUILD_IDS)));
            if self.vmlinux.is_none() {
                let holder = all.iter().find(|directory| directory.join(entry::KCORE_DIR).exists());
                self.kcore_dir.get_or_insert(holder.unwrap_or(directory).join(entry::KCORE_DIR));
            }
        }
        self.with_perf_caches()
    }

    /// Adds `~/.debug`, and its counterpart in each symfs.
    pub(super) fn with_perf_caches(mut self) -> Self {
        let homes = self.symfs.iter().cloned().chain(std::env::var_os("HOME").map(PathBuf::from));
        self.build_id_dirs.extend(homes.map(|home| home.join(".debug")));
        self
    }

    pub(super) fn find(&self, file: &MappedFile) -> Result<ElfFile, Missing> {
        let is_vdso = file.path == Path::new(VDSO);
        if !is_vdso && (!file.path.is_absolute() || is_anonymous(&file.path)) {
            return Err(Missing::NoFile);
        }
        let mut candidates: Vec<PathBuf> =
            self.symfs.iter().map(|root| under(root, &file.path)).collect();
        let leaf = if is_vdso { "vdso" } else { "elf" };
        for cache in &self.build_id_dirs {
            if let Some(id) = &file.build_id {
                let link = build_id_link(cache, id);
                candidates.extend([
                    link.join(leaf),
                    link,
                    under(cache, &file.path).join(hex(id)).join(leaf),
                ]);
            } else if is_vdso {
                candidates
                    .extend(only_entry(&cache.join(VDSO)).map(|directory| directory.join(leaf)));
            }
        }
        candidates.extend((!is_vdso).then(|| file.path.clone()));

        let (mut missing, mut cut_short) = (None, None);
        for path in candidates {
            let is_right =
                |elf: &ElfFile| file.build_id.as_ref().is_none_or(|id| has_build_id(elf, id));
            let problem = match ElfFile::open(&path) {
                Ok(elf) if !elf.is_cut_short() && is_right(&elf) => return Ok(elf),
                // Without a build id, a later candidate may be another build.
                Ok(elf) if file.build_id.is_none() => return Ok(elf),
                Ok(elf) if is_right(&elf) => {
                    cut_short.get_or_insert(elf);
                    continue;
                }
                Ok(elf) if elf.is_cut_short() => Missing::Unusable(path, "is cut short"),
                Ok(_) => Missing::Rebuilt(path),
                Err(cause) => match cause.kind() {
                    ErrorKind::InvalidData => {
                        Missing::Unusable(path, "is cut short, or is no x86 ELF file")
                    }
                    ErrorKind::PermissionDenied => {
                        Missing::Unusable(path, "may not be read by this user")
                    }
                    _ => continue,
                },
            };
            missing.get_or_insert(problem);
        }
        cut_short.ok_or(missing.unwrap_or(Missing::NotFound))
    }
}

/// Without a build id, a cached vDSO can be trusted only when there is no other.
fn only_entry(directory: &Path) -> Option<PathBuf> {
    let mut entries = fs::read_dir(directory).ok()?;
    let first = entries.next()?.ok()?;
    entries.next().is_none().then(|| first.path())
}

impl Missing {
    /// Names the file, and the flag that supplies it.
    pub(super) fn explain(&self, file: &MappedFile) -> String {
        let path = file.path.display();
        let id = file
            .build_id
            .as_ref()
            .map_or_else(String::new, |id| format!(" (build id {})", hex(id)));
        match self {
            Self::NoFile => format!("{path} is not a file"),
            Self::NotFound if file.path == Path::new(VDSO) => {
                format!(
                    "{path}{id} was not found; pass --buildid-dir DIR with a copy of the recording machine's ~/.debug"
                )
            }
            Self::NotFound => {
                format!(
                    "{path}{id} was not found; pass --symfs DIR, where DIR{path} is the file that ran, or --buildid-dir DIR"
                )
            }
            Self::Unusable(found, reason) => format!(
                "{path}{id} cannot be used: {} {reason}; \
                 pass --symfs DIR, where DIR{path} is the file that ran, or --buildid-dir DIR",
                found.display()
            ),
            Self::Rebuilt(found) => format!(
                "{path}{id} was rebuilt after the recording: {} has another build id; \
                 pass --symfs DIR, where DIR{path} is the file that ran, or --buildid-dir DIR",
                found.display()
            ),
        }
    }
}
