//! Copies a JIT's code as soon as its perf map names it.
//!
//! A runtime that ends in good order frees its code before it exits, so a snapshot comes too late.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::procfs;
use super::sys::PAGE_SIZE;
use crate::image::perf_map;

/// Python fills a mapping with all its trampolines at once, and names them later.
const MAX_COPIED_WHOLE: u64 = 64 << 10;
/// So much of a perf map is read at a time.
const MAX_READ: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Shadow {
    /// The ends of the anonymous mappings that have been executable, by their starts.
    mappings: BTreeMap<u64, u64>,
    pages: BTreeMap<u64, Box<[u8]>>,
    /// How much of the perf map has been followed.
    followed: u64,
}

impl Shadow {
    pub fn size(&self) -> u64 {
        self.pages.len() as u64 * PAGE_SIZE as u64
    }

    /// `room` is the bytes that all shadows may still grow by.
    pub fn note_mapping(&mut self, pid: u32, addresses: Range<u64>, room: &mut u64) {
        let end = self.mappings.entry(addresses.start).or_default();
        *end = addresses.end.max(*end);
        if addresses.end - addresses.start <= MAX_COPIED_WHOLE {
            self.copy(pid, vec![addresses], room);
        }
    }

    /// Copies the code of the lines that are new.
    pub fn follow(&mut self, pid: u32, map: &File, room: &mut u64) -> io::Result<()> {
        let added = map.metadata()?.len().saturating_sub(self.followed);
        let mut text = vec![0; added.min(MAX_READ) as usize];
        map.read_exact_at(&mut text, self.followed)?;
        text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |last| last + 1));
        self.followed += text.len() as u64;
        let within_mapping = |line: perf_map::Line| {
            let mut earlier = self.mappings.range(..=line.addresses.start).rev();
            let (_, &end) = earlier.find(|&(_, &end)| end > line.addresses.start)?;
            Some(line.addresses.start..line.addresses.end.min(end))
        };
        self.copy(pid, perf_map::parse(&text).filter_map(within_mapping).collect(), room);
        Ok(())
    }

    /// A page that cannot be read any more keeps its last copy.
    fn copy(&mut self, pid: u32, ranges: Vec<Range<u64>>, room: &mut u64) {
        let page_size = PAGE_SIZE as u64;
        let pages_of = |range: Range<u64>| {
            (range.start / page_size * page_size..range.end).step_by(PAGE_SIZE as _)
        };
        let mut pages = Vec::from_iter(ranges.into_iter().flat_map(pages_of));
        pages.sort_unstable();
        pages.dedup();
        let Some(memory) = pages.first().and_then(|_| procfs::open_memory(pid)) else { return };
        for address in pages {
            let growth = if self.pages.contains_key(&address) { 0 } else { page_size };
            let mut page = vec![0; page_size as usize];
            if growth <= *room
                && memory.read_exact_at(&mut page, address).is_ok()
                && page.iter().any(|&byte| byte != 0)
            {
                self.pages.insert(address, page.into());
                *room -= growth;
            }
        }
    }

    /// Each stretch of adjacent pages that `is_wanted`, with its address.
    pub fn stretches(&self, is_wanted: impl Fn(u64) -> bool) -> Vec<(u64, Vec<u8>)> {
        let mut stretches = Vec::<(u64, Vec<u8>)>::new();
        for (&address, page) in self.pages.iter().filter(|(address, _)| is_wanted(**address)) {
            match stretches.last_mut() {
                Some((start, bytes)) if *start + bytes.len() as u64 == address => {
                    bytes.extend_from_slice(page)
                }
                _ => stretches.push((address, page.to_vec())),
            }
        }
        stretches
    }
}
