//! Warns where the kernel will not apply a filter on a file to all the threads that it should.
//!
//! The kernel places such a filter thread by thread, when that thread maps the file. A new thread
//! takes its ranges from the thread that the event was opened on, and not from its creator.

use std::rc::Rc;

use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use rustc_hash::{FxHashMap, FxHashSet};

use super::symbols::TargetFile;
use super::tracker::TaskChange;
use super::{Notice, Observer, procfs};

pub(super) struct FilterWatch {
    /// The filtered files that there has been no warning about.
    files: Vec<Rc<TargetFile>>,
    /// The processes that the events were opened on.
    roots: Vec<u32>,
    /// Those of them that have had a second thread.
    with_threads: FxHashSet<u32>,
    /// The other processes that have mapped one of the files by themselves.
    children: FxHashMap<u32, Rc<TargetFile>>,
}

impl FilterWatch {
    pub fn new(mut files: Vec<Rc<TargetFile>>, roots: &[u32], observer: &mut dyn Observer) -> Self {
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files.dedup_by(|one, other| one.is_same_file(other));
        let release = procfs::setting("/proc/sys/kernel/osrelease").unwrap_or_default();
        let is_hidden = |file: &mut Rc<TargetFile>| {
            !sees_through_overlays(&release)
                && fstatfs(&file.file).is_ok_and(|fs| fs.filesystem_type() == OVERLAYFS_SUPER_MAGIC)
        };
        for file in files.extract_if(.., is_hidden) {
            observer.notice(Notice::FilterOnOverlay(file.path.clone()));
        }
        let has_threads = |&pid: &u32| procfs::threads(pid).len() > 1;
        let with_threads = roots.iter().copied().filter(has_threads).collect();
        Self { files, roots: roots.to_vec(), with_threads, children: FxHashMap::default() }
    }

    pub fn retain_processes(&mut self, is_known: impl Fn(u32) -> bool) {
        self.children.retain(|&pid, _| is_known(pid));
    }

    pub fn follow(&mut self, change: &TaskChange, observer: &mut dyn Observer) {
        match change {
            TaskChange::Mapped { pid, mapping } if !self.roots.contains(pid) => {
                let file = self.files.iter().find(|file| file.is_mapped_by(mapping));
                self.children.extend(file.map(|file| (*pid, file.clone())));
            }
            TaskChange::Mapped { pid, mapping } => {
                let is_late = |file: &mut Rc<TargetFile>| {
                    file.is_mapped_by(mapping) && self.with_threads.contains(pid)
                };
                for file in self.files.extract_if(.., is_late) {
                    observer.notice(Notice::FilterLoadedLate(file.path.clone()));
                }
            }
            TaskChange::Exited { .. } => {}
            TaskChange::Replaced { pid } => {
                self.children.remove(pid);
                self.with_threads.remove(pid);
            }
            TaskChange::Born { creator, pid, .. } => {
                self.with_threads.extend(self.roots.iter().find(|&root| root == pid));
                let Some(file) = self.children.remove(&creator.pid) else { return };
                for file in self.files.extract_if(.., |known| known.is_same_file(&file)) {
                    observer.notice(Notice::FilterInChild {
                        file: file.path.clone(),
                        pid: creator.pid,
                    });
                }
            }
        }
    }
}

/// Whether a kernel of this release is known to match filters on overlayfs.
fn sees_through_overlays(release: &str) -> bool {
    let mut numbers = release.split(['.', '-', '+']).map(|number| number.parse().unwrap_or(0));
    let version: [u32; 3] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    version >= [6, 18, 0] || ([6, 12, 122]..[6, 13, 0]).contains(&version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernels_with_the_fix_are_trusted_on_overlayfs() {
        let releases = ["6.1.0-53-amd64", "6.12.122+deb12-cloud", "6.14.0", "7.0.1", "odd"];
        assert_eq!(releases.map(sees_through_overlays), [false, true, false, true, false]);
    }
}
