//! The memory shared with the kernel: a header page, the ring of records, and the AUX ring.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page as Header;

use super::Event;
use crate::recording::TscConversion;

pub(crate) const PAGE_SIZE: usize = 4096;

/// The bit of the header's capabilities that makes `time_zero` valid.
const CAP_USER_TIME_ZERO: u64 = 1 << 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AuxMode {
    /// The hardware writes round and round. The head is an offset, valid while tracing is stopped.
    Overwrite,
    /// The hardware stops at our tail. The head counts every byte ever written.
    Consume,
}

pub(crate) struct Ring {
    aux: Option<MmapRaw>,
    data: MmapRaw,
}

impl Ring {
    /// Maps a ring for `size` bytes of records, a power of two.
    pub fn map(event: &Event, size: usize) -> io::Result<Self> {
        let fd = event.as_fd().as_raw_fd();
        let data = MmapOptions::new().len(PAGE_SIZE + size).map_raw(fd)?;
        Ok(Self { aux: None, data })
    }

    /// Adds the AUX ring. The event must not be enabled before this.
    pub fn map_aux(&mut self, event: &Event, size: usize, mode: AuxMode) -> io::Result<()> {
        let offset = self.data.len() as u64;
        self.word(offset_of!(Header, aux_offset)).store(offset, Ordering::Relaxed);
        self.word(offset_of!(Header, aux_size)).store(size as u64, Ordering::Relaxed);
        let fd = event.as_fd().as_raw_fd();
        let mut options = MmapOptions::new();
        options.offset(offset).len(size);
        // The kernel takes the mode from the mapping's protection.
        self.aux = Some(match mode {
            AuxMode::Overwrite => options.map_raw_read_only(fd)?,
            AuxMode::Consume => options.map_raw(fd)?,
        });
        Ok(())
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < PAGE_SIZE);
        // SAFETY: the word is aligned, lies in the header page, and is mapped as long as `self`.
        unsafe { AtomicU64::from_ptr(self.data.as_mut_ptr().add(offset).cast()) }
    }

    fn half_word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4) && offset < PAGE_SIZE);
        // SAFETY: as in `word`.
        unsafe { AtomicU32::from_ptr(self.data.as_mut_ptr().add(offset).cast()) }
    }

    pub fn data_size(&self) -> usize {
        self.data.len() - PAGE_SIZE
    }

    /// Moves the records written so far to the end of `records`. A busy writer cannot prolong it.
    pub fn drain(&mut self, records: &mut Vec<u8>) {
        let head = self.word(offset_of!(Header, data_head));
        let tail = self.word(offset_of!(Header, data_tail));
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        if end != start {
            copy_round(&self.data, PAGE_SIZE, start, end - start, records);
            tail.store(end, Ordering::SeqCst);
        }
    }

    pub fn aux_size(&self) -> usize {
        self.aux.as_ref().map_or(0, MmapRaw::len)
    }

    pub fn aux_head(&self) -> u64 {
        self.word(offset_of!(Header, aux_head)).load(Ordering::Acquire)
    }

    /// Appends `length` bytes of the AUX ring, from `position` on, to `trace`.
    pub fn copy_aux(&self, position: u64, length: u64, trace: &mut Vec<u8>) {
        if let Some(aux) = &self.aux {
            copy_round(aux, 0, position, length, trace);
        }
    }

    /// Lets the hardware reuse the AUX ring up to `position`.
    pub fn release_aux(&mut self, position: u64) {
        self.word(offset_of!(Header, aux_tail)).store(position, Ordering::SeqCst);
    }

    /// How the TSC maps to the time in records, if the kernel's clock is the TSC.
    pub fn tsc_conversion(&self) -> Option<TscConversion> {
        let sequence = self.half_word(offset_of!(Header, lock));
        let word = |offset| self.word(offset).load(Ordering::Relaxed);
        let half_word = |offset| self.half_word(offset).load(Ordering::Relaxed);
        loop {
            let before = sequence.load(Ordering::Acquire);
            let capabilities = word(offset_of!(Header, __bindgen_anon_1));
            let conversion = TscConversion {
                // `time_shift` is the 16 bits after `pmc_width`.
                shift: (half_word(offset_of!(Header, pmc_width)) >> 16).into(),
                multiplier: half_word(offset_of!(Header, time_mult)),
                zero: word(offset_of!(Header, time_zero)),
            };
            fence(Ordering::Acquire);
            if before.is_multiple_of(2) && sequence.load(Ordering::Relaxed) == before {
                let valid = capabilities & CAP_USER_TIME_ZERO != 0 && conversion.scale().is_some();
                return valid.then_some(conversion);
            }
            std::hint::spin_loop();
        }
    }
}

/// Appends at most one lap of the ring that fills `map` from `base` on.
fn copy_round(map: &MmapRaw, base: usize, position: u64, length: u64, into: &mut Vec<u8>) {
    let size = map.len() - base;
    let start = (position % size as u64) as usize;
    let length = length.min(size as u64) as usize;
    let before_wrap = length.min(size - start);
    into.reserve(length);
    for (offset, count) in [(start, before_wrap), (0, length - before_wrap)] {
        // SAFETY: both pieces lie inside the mapping, and room for them was reserved. No reference
        // to the ring is made, because the hardware may be writing to it.
        unsafe {
            let source = map.as_ptr().add(base + offset);
            source.copy_to_nonoverlapping(into.as_mut_ptr().add(into.len()), count);
            into.set_len(into.len() + count);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_copy_goes_round_the_end_and_never_past_one_lap() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"--abcdefgh").unwrap();
        let map = MmapRaw::map_raw(&file).unwrap();
        let copy = |position, length| {
            let mut bytes = b">".to_vec();
            copy_round(&map, 2, position, length, &mut bytes);
            String::from_utf8(bytes).unwrap()
        };
        assert_eq!(copy(1, 3), ">bcd");
        assert_eq!(copy(22, 4), ">ghab");
        assert_eq!(copy(3, 8), ">defghabc");
        assert_eq!(copy(3, 99), ">defghabc");
        assert_eq!(copy(8, 0), ">");
    }
}
