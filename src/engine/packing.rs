//! Makes a self-contained copy of a recording.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Recording;
use crate::recording::directory::RecordingDirectory;
use crate::recording::format::entry::{CLOCKS, DATA, KCORE_DIR, MEMORY, SNAPSHOTS, VERSION};
use crate::recording::snapshots;

/// The regular files in `source` that `is_wanted`, each with its name under `destination`.
fn files_in(
    source: &Path,
    destination: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(PathBuf, String)> {
    let entries = fs::read_dir(source).into_iter().flatten().flatten();
    let named =
        entries.filter_map(|entry| Some((entry.path(), entry.file_name().into_string().ok()?)));
    named
        .filter(|(path, name)| path.is_file() && is_wanted(name))
        .map(|(path, name)| (path, format!("{destination}{name}")))
        .collect()
}

impl Recording {
    /// Gives the mapped files that were not found. It stops when `check` fails.
    pub(crate) fn pack(
        &self,
        directory: &RecordingDirectory,
        check: impl Fn() -> io::Result<()>,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let mut files = vec![(self.capture.path.clone(), DATA.to_owned())];
        if let Some(source) = &self.capture.directory {
            let is_own = |name: &str| [CLOCKS, VERSION].contains(&name);
            let is_thread_file = |name: &str| {
                name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok())
            };
            files.extend(files_in(source, "", |name| is_own(name) || is_thread_file(name)));
            files.extend(files_in(&source.join(MEMORY), &format!("{MEMORY}/"), |_| true));
            for snapshot in snapshots::list(source) {
                let inside =
                    format!("{SNAPSHOTS}/{}/", snapshot.file_name().unwrap_or_default().display());
                files.extend(files_in(&snapshot, &inside, |name| name == DATA || is_own(name)));
                files.extend(files_in(
                    &snapshot.join(MEMORY),
                    &format!("{inside}{MEMORY}/"),
                    |_| true,
                ));
            }
        }
        if let Some(source) = self.images.kcore_directory() {
            files.extend(files_in(source, &format!("{KCORE_DIR}/"), |name| {
                ["kcore", "kallsyms", "modules"].contains(&name)
            }));
        }
        for (source, name) in files {
            check()?;
            io::copy(&mut File::open(source)?, &mut directory.create_file(&name)?)?;
        }
        self.images.bundle(&self.capture, &directory.images(), check)
    }
}
