//! Saves what is needed to decode a JIT's code: its memory, its perf map and its jitdump.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::procfs::{self, open_mapped_file};
use crate::recording::directory::ImageStore;
use crate::recording::memory::{MemoryCopy, is_anonymous, jitdump_owner, perf_map_path};
use crate::recording::write::ProcessMapping;

/// Per snapshot, over all processes. Pages of zeros are not counted.
const MAX_MEMORY_BYTES: u64 = 256 << 20;
/// Runtimes reserve far more than they use, but not this much.
const MAX_MAPPING_BYTES: u64 = 2 << 30;
const BLOCK_SIZE: usize = 64 << 10;

#[derive(Default)]
pub(super) struct JitSaver {
    pids: BTreeSet<u32>,
    /// By its process and the path to save it under, with its size when it was last saved.
    logs: BTreeMap<(u32, PathBuf), (File, u64)>,
}

impl JitSaver {
    pub fn note(&mut self, pid: u32, mapping: &ProcessMapping) {
        if is_anonymous(&mapping.path) {
            self.pids.insert(pid);
        } else if jitdump_owner(&mapping.path).is_some() {
            self.logs.extend(
                open_mapped_file(pid, mapping).map(|file| ((pid, mapping.path.clone()), (file, 0))),
            );
        }
    }

    /// A full recording `keeps_logs`, since it has the trace of processes that are long gone.
    pub fn retain(&mut self, is_known: impl Fn(u32) -> bool, keeps_logs: bool) {
        self.pids.retain(|&pid| is_known(pid) || (keeps_logs && perf_map_path(pid).exists()));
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
        for pid in self.pids.iter().copied().filter(is_shown) {
            let key = (pid, perf_map_path(pid));
            if let Some(map) = open_perf_map(pid) {
                self.logs.entry(key.clone()).or_insert((map, 0));
            }
            let map = self.logs.get(&key);
            let perf_map_size =
                map.map(|(file, _)| file.metadata()).transpose()?.map_or(0, |file| file.len());
            // A process that has exited, or is another user's, shows no memory.
            let memory = File::open(format!("/proc/{}/mem", procfs::live_thread(pid))).ok();
            let Some((time, memory)) = time.zip(memory) else { continue };
            for mapping in procfs::executable_mappings(pid)
                .iter()
                .filter(|mapping| is_anonymous(&mapping.path))
            {
                let copy = store.create_memory_copy(MemoryCopy {
                    pid,
                    time,
                    address: mapping.start,
                    perf_map_size,
                })?;
                copy_memory(&memory, mapping, &copy, &mut room)?;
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
