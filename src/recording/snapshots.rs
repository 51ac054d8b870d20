//! The snapshots that a flight recorder keeps: each a recording of its own, inside the main one.

use std::path::{Path, PathBuf};

use super::format::entry;

/// A snapshot's folder is named by its number, and then by the length of its span if it has one.
#[cfg(recorder)]
pub fn folder_name(number: u32, span: Option<std::time::Duration>) -> String {
    match span {
        Some(span) => format!("{number:06}-{}us", span.as_micros()),
        None => format!("{number:06}"),
    }
}

/// The finished snapshots in a recording's directory, the oldest first.
pub fn list(recording: &Path) -> Vec<PathBuf> {
    let entries = recording.join(entry::SNAPSHOTS).read_dir().into_iter().flatten().flatten();
    let number = |path: &Path| path.file_name()?.to_str()?.split('-').next()?.parse::<u32>().ok();
    let folders = entries.map(|entry| entry.path()).filter(|path| path.is_dir());
    let mut numbered = Vec::from_iter(folders.filter_map(|path| Some((number(&path)?, path))));
    numbered.sort();
    numbered.into_iter().map(|(_, path)| path).collect()
}

/// The directories that hold a recording's code: its own, its snapshots' with the newest first,
/// and that of the recording around it, where `pack` puts the code of all snapshots.
pub fn code_directories(recording: &Path) -> Vec<PathBuf> {
    let whole = recording.canonicalize().ok();
    let folder = whole.as_deref().and_then(Path::parent);
    let around = folder.filter(|folder| folder.ends_with(entry::SNAPSHOTS)).and_then(Path::parent);
    let inside = list(recording).into_iter().rev();
    [recording.to_owned()].into_iter().chain(inside).chain(around.map(Path::to_owned)).collect()
}
