//! The cgroup of a container or a service: finding it, and noticing when it is made anew.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::error::CgroupError;
use crate::recording::under;

/// How often to look whether the cgroup is still the same. No event tells of its removal.
const RECHECK: Duration = Duration::from_millis(20);
/// Container tools show this much of an id.
const SHORT_ID: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CgroupChange {
    Removed,
    /// A new cgroup has the path, as after systemd has restarted a service.
    Recreated,
}

pub(super) struct Cgroup {
    pub path: PathBuf,
    /// `None` while it is removed.
    directory: Option<File>,
    checked: Instant,
}

impl Cgroup {
    pub fn find(name: &Path) -> Result<Self, CgroupError> {
        let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
        let root = hierarchy(&String::from_utf8_lossy(&mounts)).ok_or(CgroupError::NotMounted)?;
        let path = resolve(&root, name)?;
        let directory =
            File::open(&path).map_err(|error| CgroupError::Open(path.clone(), error))?;
        Ok(Self { path, directory: Some(directory), checked: Instant::now() })
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.directory.as_ref().map(File::as_raw_fd)
    }

    /// The processes in it and in the cgroups below it.
    pub fn members(&self) -> Vec<u32> {
        let folders = descendants(&self.path).into_iter().chain([self.path.clone()]);
        let lists = Vec::from_iter(
            folders.flat_map(|folder| fs::read_to_string(folder.join("cgroup.procs"))),
        );
        let mut pids =
            Vec::from_iter(lists.iter().flat_map(|list| list.lines()).flat_map(str::parse));
        pids.sort_unstable();
        pids
    }

    pub fn timeout(&self) -> Duration {
        RECHECK.saturating_sub(self.checked.elapsed())
    }

    /// A cgroup that has been replaced is reported as removed, and on the next call as recreated.
    pub fn check(&mut self) -> Option<CgroupChange> {
        if !self.timeout().is_zero() {
            return None;
        }
        let Some(directory) = &self.directory else {
            self.checked = Instant::now();
            self.directory = Some(File::open(&self.path).ok()?);
            return Some(CgroupChange::Recreated);
        };
        let inode = |found: std::io::Result<fs::Metadata>| found.ok().map(|found| found.ino());
        if inode(self.path.metadata()) == inode(directory.metadata()) {
            self.checked = Instant::now();
            return None;
        }
        self.directory = None;
        Some(CgroupChange::Removed)
    }
}

/// Where the hierarchy with the `perf_event` controller is mounted. Version 2 has it unless a
/// hierarchy of version 1 has claimed it.
fn hierarchy(mounts: &str) -> Option<PathBuf> {
    let find = |is_wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, kind, options, ..] if is_wanted(kind, options) => Some(path.into()),
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|name| name == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}

fn descendants(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.flat_map(|child| [vec![child.path()], descendants(&child.path())].concat()).collect()
}

/// Takes a full path, a line of /proc/PID/cgroup, a path below `root`, a unit or a container's id.
fn resolve(root: &Path, typed: &Path) -> Result<PathBuf, CgroupError> {
    let text = typed.to_string_lossy();
    let name = text.trim().trim_start_matches("0::");
    let path = under(root, Path::new(name).strip_prefix(root).unwrap_or(name.as_ref()));
    if path.is_dir() && !name.is_empty() {
        return Ok(path);
    }
    let is_id = name.len() >= SHORT_ID && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut found = descendants(root);
    found.retain(|path| {
        let own = path.file_name().unwrap_or_default().to_string_lossy();
        let is_container = is_id && own.split('-').any(|part| part.starts_with(name));
        own == name || own.strip_suffix(".service") == Some(name) || is_container
    });
    found.sort();
    match &found[..] {
        [] => Err(CgroupError::NotFound { name: name.into(), root: root.into() }),
        [only] => Ok(only.clone()),
        _ => Err(CgroupError::Ambiguous { name: name.into(), found }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_as_people_name_it() {
        let root = tempfile::tempdir().unwrap();
        let (service, container) =
            ("system.slice/redis.service", "system.slice/docker-0123456789abcdef.scope");
        for folder in [service, container, "a/web", "b/web"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let find =
            |typed: &str| resolve(root.path(), typed.as_ref()).map_err(|error| error.to_string());
        let whole = root.path().join(service);
        for typed in [
            whole.to_str().unwrap(),
            service,
            "0::/system.slice/redis.service\n",
            "redis.service",
            "redis",
        ] {
            assert_eq!(find(typed).as_ref(), Ok(&whole), "{typed}");
        }
        assert_eq!(find("0123456789ab"), Ok(root.path().join(container)));
        assert!(find("web").unwrap_err().contains("b/web"));
        for unknown in ["", "red", "0123"] {
            assert!(find(unknown).unwrap_err().contains("no cgroup"), "{unknown}");
        }
    }

    #[test]
    fn the_old_hierarchy_wins_where_it_has_the_controller() {
        let unified =
            "cgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\ncgroup /c/cpu cgroup rw,cpu 0 0\n";
        assert_eq!(hierarchy(unified), Some("/sys/fs/cgroup/unified".into()));
        let both = format!("{unified}cgroup /c/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&both), Some("/c/perf".into()));
    }
}
