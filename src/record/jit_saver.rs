//! Saves what is needed to decode a JIT's code: its memory, its perf map and its jitdump.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::jit_shadow::Shadow;
use super::procfs::{self, open_mapped_file};
use crate::recording::directory::ImageStore;
use crate::recording::memory::{MemoryCopy, is_anonymous, jitdump_owner, perf_map_path};
use crate::recording::write::ProcessMapping;

/// Per snapshot, and again for the shadows, over all processes. Pages of zeros are not counted.
const MAX_MEMORY_BYTES: u64 = 256 << 20;
/// Runtimes reserve far more than they use, but not this much.
const MAX_MAPPING_BYTES: u64 = 2 << 30;
const BLOCK_SIZE: usize = 64 << 10;

pub(super) struct JitSaver {
    /// The processes with anonymous code.
    shadows: BTreeMap<u32, Shadow>,
    /// How many more bytes those may hold.
    room: u64,
    /// Tells when a perf map appears or grows. Without it, code is saved only with each snapshot.
    watcher: Option<Inotify>,
    /// Perf maps may have changed in ways that the watcher does not tell.
    is_behind: bool,
    /// By its process and the path to save it under, with its size when it was last saved.
    logs: BTreeMap<(u32, PathBuf), (File, u64)>,
}

impl JitSaver {
    /// Samples need no code, and only a trace does.
    pub fn new(has_trace: bool) -> Self {
        let watch = || Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        Self {
            shadows: BTreeMap::new(),
            room: if has_trace { MAX_MEMORY_BYTES } else { 0 },
            watcher: has_trace.then(watch).flatten(),
            is_behind: false,
            logs: BTreeMap::new(),
        }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.watcher.as_ref().filter(|_| !self.shadows.is_empty()).map(Inotify::as_fd)
    }

    pub fn note(&mut self, pid: u32, mapping: &ProcessMapping) {
        if is_anonymous(&mapping.path) {
            if let (false, Some(watcher)) = (self.shadows.contains_key(&pid), &self.watcher) {
                let _ =
                    watcher.add_watch(&*format!("/proc/{pid}/root/tmp"), AddWatchFlags::IN_CREATE);
                self.is_behind = true;
            }
            let addresses = mapping.start..mapping.start.saturating_add(mapping.length);
            self.shadows.entry(pid).or_default().note_mapping(pid, addresses, &mut self.room);
        } else if jitdump_owner(&mapping.path).is_some() {
            self.logs.extend(
                open_mapped_file(pid, mapping).map(|file| ((pid, mapping.path.clone()), (file, 0))),
            );
        }
    }

    /// Copies the code that the perf maps have named since the last time.
    pub fn follow_perf_maps(&mut self) {
        let Some(watcher) = self.watcher.as_ref().filter(|_| !self.shadows.is_empty()) else {
            return;
        };
        let events = watcher.read_events().unwrap_or_default();
        let mut names = events.iter().filter_map(|event| event.name.as_ref());
        let has_new_map = names.any(|name| name.as_encoded_bytes().starts_with(b"perf-"));
        let looks = std::mem::take(&mut self.is_behind) || has_new_map;
        if !looks && events.iter().all(|event| event.name.is_some()) {
            return;
        }
        for (&pid, shadow) in &mut self.shadows {
            let key = (pid, perf_map_path(pid));
            if looks
                && !self.logs.contains_key(&key)
                && let Some(map) = open_perf_map(pid)
            {
                let path = format!("/proc/self/fd/{}", map.as_raw_fd());
                let _ = watcher.add_watch(&*path, AddWatchFlags::IN_MODIFY);
                self.logs.insert(key.clone(), (map, 0));
            }
            // A map that cannot be read now will fail the snapshot's copy of it, which is reported.
            let _ = self.logs.get(&key).map(|(map, _)| shadow.follow(pid, map, &mut self.room));
        }
    }

    /// A full recording `keeps_logs`, since it has the trace of processes that are long gone.
    pub fn retain(&mut self, is_known: impl Fn(u32) -> bool, keeps_logs: bool) {
        self.shadows.retain(|&pid, shadow| {
            let has_map = || {
                self.logs.contains_key(&(pid, perf_map_path(pid))) || perf_map_path(pid).exists()
            };
            let is_kept = is_known(pid) || (keeps_logs && has_map());
            self.room += if is_kept { 0 } else { shadow.size() };
            is_kept
        });
        self.logs.retain(|&(pid, _), _| keeps_logs || is_known(pid));
    }

    /// Saves the code of the `shown` processes, or of all. Memory is saved only if there is a
    /// `time` for it on perf's clock, and a log only if it has grown or the `store` is new.
    pub fn save(
        &mut self,
        store: &ImageStore,
        time: Option<u64>,
        shown: Option<&[u32]>,
        is_new_store: bool,
    ) -> io::Result<()> {
        let mut room = MAX_MEMORY_BYTES;
        let is_shown = |pid: &u32| shown.is_none_or(|shown| shown.contains(pid));
        for (&pid, shadow) in self.shadows.iter().filter(|(pid, _)| is_shown(pid)) {
            let key = (pid, perf_map_path(pid));
            if let Some(map) = open_perf_map(pid) {
                self.logs.entry(key.clone()).or_insert((map, 0));
            }
            let map = self.logs.get(&key);
            let perf_map_size =
                map.map(|(file, _)| file.metadata()).transpose()?.map_or(0, |file| file.len());
            let Some(time) = time else { continue };
            let create = |address| {
                store.create_memory_copy(MemoryCopy { pid, time, address, perf_map_size })
            };
            let mut live = Vec::new();
            if let Some(memory) = procfs::open_memory(pid) {
                live = procfs::executable_mappings(pid);
                live.retain(|mapping| is_anonymous(&mapping.path));
                for mapping in &live {
                    copy_memory(&memory, mapping, &create(mapping.start)?, &mut room)?;
                }
            }
            let is_gone =
                |page: u64| live.iter().all(|it| page.wrapping_sub(it.start) >= it.length);
            for (address, bytes) in shadow.stretches(is_gone) {
                create(address)?.write_all_at(&bytes, 0)?;
            }
        }
        for ((pid, path), (file, saved_size)) in &mut self.logs {
            let size = file.metadata()?.len();
            if is_shown(pid) && (std::mem::replace(saved_size, size) != size || is_new_store) {
                file.rewind()?;
                store.add_by_path(path, file)?;
            }
        }
        Ok(())
    }
}

/// A process in a container names the file after the pid that it has there.
pub(super) fn open_perf_map(pid: u32) -> Option<File> {
    let status = procfs::setting(format!("/proc/{pid}/status")).unwrap_or_default();
    let inner_pid = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
    let inside = inner_pid.map(|inner| {
        crate::recording::under(format!("/proc/{pid}/root").as_ref(), &perf_map_path(inner))
    });
    // Anyone can write to /tmp, so a link there must not make us copy some other file.
    let open = |path| {
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()
    };
    open(inside.unwrap_or_else(|| perf_map_path(pid)))
        .filter(|file| file.metadata().is_ok_and(|file| file.is_file()))
}

/// Leaves holes for zeros, and stops where the memory has gone away.
fn copy_memory(
    memory: &File,
    mapping: &ProcessMapping,
    copy: &File,
    room: &mut u64,
) -> io::Result<()> {
    let (mut block, length) = (vec![0; BLOCK_SIZE], mapping.length.min(MAX_MAPPING_BYTES));
    for offset in (0..length).step_by(BLOCK_SIZE) {
        let block = &mut block[..(length - offset).min(BLOCK_SIZE as u64) as usize];
        if *room == 0 || memory.read_exact_at(block, mapping.start + offset).is_err() {
            break;
        }
        if block.iter().any(|&byte| byte != 0) {
            copy.write_all_at(block, offset)?;
            *room = room.saturating_sub(block.len() as u64);
        }
    }
    Ok(())
}
