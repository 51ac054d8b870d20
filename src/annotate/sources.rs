//! Finds the source files that debug information names, and checks them against it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use crate::image::{Images, Location, is_library_source};

const MAX_BYTES: u64 = 64 << 20;
/// A minified or generated line is cut to this many characters.
const MAX_LINE: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It has the checksum that the compiler recorded.
    Matches,
    /// The compiler recorded none.
    Unchecked,
    /// It recorded none, and the file was written after the binary.
    Newer,
    /// It has another checksum, or lacks a line that has code.
    Differs,
    Missing,
}

#[derive(Clone, Serialize)]
pub struct SourceFile {
    /// As the debug information has it.
    pub file: String,
    pub found_at: Option<String>,
    pub status: Status,
    #[serde(skip)]
    lines: Vec<String>,
}

pub struct Sources<'a> {
    images: &'a Images,
    folders: Vec<PathBuf>,
    /// Whether to look nowhere but in those, since a recording can name any file.
    is_confined: bool,
    files: BTreeMap<String, SourceFile>,
    /// What went wrong with downloads.
    pub problems: Vec<String>,
}

impl<'a> Sources<'a> {
    /// Looks in the `folders`, then at the recorded path, and then asks debuginfod.
    pub fn anywhere(images: &'a Images, folders: &[PathBuf]) -> Self {
        let folders = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        Self { images, folders, is_confined: false, files: BTreeMap::new(), problems: Vec::new() }
    }

    /// For output that is made to be passed on.
    pub fn only_in(images: &'a Images, folders: &[PathBuf]) -> Self {
        Self { is_confined: true, ..Self::anywhere(images, folders) }
    }

    /// `code` is an instruction that was compiled from it.
    pub fn file(&mut self, file: &str, code: Location) -> &mut SourceFile {
        let known = self.files.remove(file).unwrap_or_else(|| self.find(file, code));
        self.files.entry(file.into()).or_insert(known)
    }

    /// A line that `code` was compiled from.
    pub fn line(&mut self, file: &str, line: u32, code: Location) -> Option<String> {
        let source = self.file(file, code);
        let text = source.lines.get(line.checked_sub(1)? as usize).cloned();
        if text.is_none() && matches!(source.status, Status::Unchecked | Status::Newer) {
            source.status = Status::Differs;
        }
        text
    }

    /// Those that have been asked for.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.values()
    }

    fn find(&mut self, file: &str, code: Location) -> SourceFile {
        let checksum = self.images.source_checksum(code, file);
        // Archives that are made to be reproducible have no times.
        let built = self.images.elf(code.image()).map_or(0, |elf| elf.version().modified_second());
        let open = |path: PathBuf, is_local: bool| {
            let bytes = read(&path)?;
            let status = match checksum {
                Some(sum) if has_checksum(&bytes, sum) => Status::Matches,
                Some(_) => Status::Differs,
                None if is_local && built > 0 && path.metadata().ok()?.mtime() > built => {
                    Status::Newer
                }
                None => Status::Unchecked,
            };
            Some(SourceFile {
                file: file.into(),
                found_at: Some(path.display().to_string()),
                status,
                lines: lines(&bytes),
            })
        };
        let in_folders = self.folders.iter().flat_map(|folder| candidates(folder, file));
        let local = in_folders.chain((!self.is_confined).then(|| file.into()));
        let mut best = local.filter_map(|path| open(path, true)).min_by_key(|found| found.status);
        if !self.is_confined && best.as_ref().is_none_or(|best| best.status == Status::Differs) {
            match self.images.download_source(code, file) {
                Ok(path) => {
                    best = best
                        .into_iter()
                        .chain(path.and_then(|path| open(path, false)))
                        .min_by_key(|found| found.status)
                }
                Err(problem) if self.problems.contains(&problem) => {}
                Err(problem) => self.problems.push(problem),
            }
        }
        best.unwrap_or(SourceFile {
            file: file.into(),
            found_at: None,
            status: Status::Missing,
            lines: Vec::new(),
        })
    }
}

/// The files within `folder` whose paths end as `file` does, the longest match first. None is
/// hidden, or reached by a link that leads out.
fn candidates(folder: &Path, file: &str) -> Vec<PathBuf> {
    let mut parts = Vec::new();
    for component in Path::new(file).components() {
        match component {
            Component::Normal(part) => parts.push(part),
            Component::ParentDir => drop(parts.pop()),
            _ => {}
        }
    }
    // A library's `mod.rs` or `string.h` is not the user's file of that name.
    let shortest = if is_library_source(file) { 3 } else { 1 };
    let endings = (shortest..=parts.len())
        .rev()
        .map(|length| PathBuf::from_iter(&parts[parts.len() - length..]));
    let is_within = |path: &PathBuf| {
        path.strip_prefix(folder)
            .is_ok_and(|rest| rest.iter().all(|part| !part.as_encoded_bytes().starts_with(b".")))
    };
    endings.filter_map(|ending| folder.join(ending).canonicalize().ok()).filter(is_within).collect()
}

/// `None` for a pipe, a device or a file in /proc, any of which may block.
fn read(path: &Path) -> Option<Vec<u8>> {
    let size = path.metadata().ok().filter(|file| file.is_file())?.len();
    let mut bytes = Vec::new();
    (1..=MAX_BYTES)
        .contains(&size)
        .then(|| File::open(path).ok()?.take(size).read_to_end(&mut bytes).ok())??;
    Some(bytes)
}

/// A checkout with other line endings is the same source. GNU as stores the sum backwards.
fn has_checksum(bytes: &[u8], checksum: [u8; 16]) -> bool {
    let has_it = |bytes: &[u8]| {
        let sum = md5::compute(bytes).0;
        sum == checksum || sum.iter().rev().eq(&checksum)
    };
    let plain =
        || String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    has_it(bytes)
        || [plain().replace('\n', "\r\n"), plain()].iter().any(|text| has_it(text.as_bytes()))
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let shown = |line: &str| {
        line.trim_end().replace('\t', "    ").replace('\x0c', "").chars().take(MAX_LINE).collect()
    };
    encoding_rs::UTF_8.decode(bytes).0.lines().map(shown).collect()
}
