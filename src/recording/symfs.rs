//! A symfs: a directory that stands for the recording machine's `/`.

use std::path::{Component, Path, PathBuf};

/// Where `path` is when `root` stands for `/`. No `..` leads out of it.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => drop(inside.pop()),
            _ => {}
        }
    }
    root.join(inside)
}
