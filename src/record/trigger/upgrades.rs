//! Notices when a process runs a new copy of a trigger's file, in which the trigger is not armed.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use super::probes::Probe;
use crate::record::trigger_notice::TriggerNotice;
use crate::recording::write::ProcessMapping;

#[derive(Default)]
pub(super) struct UpgradeWatch {
    /// The inodes that have been warned of.
    known: Vec<u64>,
}

impl UpgradeWatch {
    pub fn check(
        &mut self,
        probe: &Probe,
        pid: u32,
        mapping: &ProcessMapping,
    ) -> Option<TriggerNotice> {
        let file = probe.site.binary.as_ref()?;
        if file.is_mapped_by(mapping)
            || without_version(&file.path) != without_version(&mapping.path)
            || self.known.contains(&mapping.inode)
        {
            return None;
        }
        self.known.push(mapping.inode);
        let (name, file) = (probe.site.name.clone(), mapping.path.clone());
        Some(TriggerNotice::FileReplaced { name, file, pid })
    }
}

/// An upgrade may change the numbers after `.so`, and leaves the old file marked as deleted.
fn without_version(path: &Path) -> &[u8] {
    let path = path.as_os_str().as_bytes();
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    let library = memmem::rfind(path, b".so.").filter(|&at| !path[at..].contains(&b'/'));
    library.map_or(path, |at| &path[..at])
}
