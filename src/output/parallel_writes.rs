//! Lets several threads write parts of one file at once.
//!
//! ext4 and XFS take one `write` to a file at a time. A thread that finds another one writing goes
//! through a memory mapping instead, which costs more CPU time, but takes no such lock.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct ParallelWrites {
    /// The file has blocks up to here, so a mapping of them cannot run out of disk.
    allocated: AtomicU64,
    writer: Mutex<()>,
}

impl ParallelWrites {
    /// Prepares for a file of about `size` bytes. Failing to is no error: writes then queue.
    pub fn expect(&self, file: &File, size: u64) {
        let allocated = self.allocated.load(Ordering::Relaxed);
        if size > allocated && system::allocate(file, allocated, size - allocated).is_ok() {
            self.allocated.store(size, Ordering::Relaxed);
        }
    }

    /// Gives back what was allocated beyond the file's true size.
    pub fn finish(&self, file: &File, size: u64) -> io::Result<()> {
        if file.metadata()?.len() > size { file.set_len(size) } else { Ok(()) }
    }

    pub fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        let turn = self.writer.try_lock();
        let is_allocated = offset + bytes.len() as u64 <= self.allocated.load(Ordering::Relaxed);
        if turn.is_err() && is_allocated && system::write_mapped(file, bytes, offset).is_ok() {
            return Ok(());
        }
        file.write_all_at(bytes, offset)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use memmap2::{Advice, MmapOptions};
    use nix::fcntl::{FallocateFlags, fallocate};
    use nix::sys::statfs::{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, fstatfs};

    use super::{File, io};

    pub fn allocate(file: &File, offset: u64, size: u64) -> io::Result<()> {
        // Elsewhere, allocating is slow, or does not guarantee that a later write finds room.
        if ![EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC].contains(&fstatfs(file)?.filesystem_type()) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(fallocate(file, FallocateFlags::empty(), offset as _, size as _)?)
    }

    pub fn write_mapped(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        // SAFETY: the file is staged, so no other program has it, and this range is this thread's.
        let mut map = unsafe { MmapOptions::new().offset(offset).len(bytes.len()).map_mut(file)? };
        // One call is cheaper than a fault for each page, and fails with an error and not a signal.
        map.advise(Advice::PopulateWrite)?;
        map.copy_from_slice(bytes);
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, io};

    pub fn allocate(_: &File, _: u64, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn write_mapped(_: &File, _: &[u8], _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_are_written_beside_a_busy_writer_arrive_whole() {
        let bytes = Vec::from_iter((0..100_000_u32).map(|index| (index % 251) as u8));
        let (file, writes) = (tempfile::tempfile().unwrap(), ParallelWrites::default());
        writes.expect(&file, 60_000);
        let _busy = writes.writer.lock();
        for (index, part) in bytes.chunks(7001).enumerate().rev() {
            writes.write_at(&file, part, 7001 * index as u64).unwrap();
        }
        let mut written = Vec::new();
        io::Read::read_to_end(&mut &file, &mut written).unwrap();
        assert!(written == bytes);
    }
}
