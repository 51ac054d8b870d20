//! What a scan finds, and the scalar scan that defines it.

use crate::pt::packets::{Common, MTC};

/// A scan takes packets that start within this many bytes. All that is made of them should stay in
/// the first-level cache.
pub const SCAN_BYTES: usize = 4096;
/// The most packets that a scan lists, and room for vector stores beyond them.
pub const ROOM: usize = SCAN_BYTES + 128;

/// The TNT, TIP and MTC packets of a scan, numbered in their order. PADs are dropped, and CYCs summed.
pub struct Columns {
    pub first_bytes: [u8; ROOM],
    /// From the start of the scan.
    pub offsets: [u16; ROOM],
    /// The sum of the CYCs before each packet.
    pub cycles: [u16; ROOM],
    /// The numbers of the packets that are TIPs, and of those that are MTCs.
    pub tips: [u16; ROOM],
    pub mtcs: [u16; ROOM],
    pub totals: Totals,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub bytes: usize,
    pub packets: usize,
    pub tips: usize,
    pub mtcs: usize,
    /// Always less than `u16::MAX`, which in a vector's sums stands for too many.
    pub cycles: u16,
    pub has_cyc: bool,
}

impl Columns {
    /// Takes the next packet of `bytes`. False if it is not a common one, or there is no room.
    #[inline(always)]
    pub(super) fn take_packet(&mut self, bytes: &[u8]) -> bool {
        let (offset, totals) = (self.totals.bytes, &mut self.totals);
        let Some((packet, size)) = Common::read(bytes, offset).filter(|_| offset < SCAN_BYTES)
        else {
            return false;
        };
        match packet {
            Common::Pad => {}
            Common::Cyc(cycles) if cycles >= u16::MAX - totals.cycles => return false,
            Common::Cyc(cycles) => (totals.cycles, totals.has_cyc) = (totals.cycles + cycles, true),
            Common::Tnt(_) | Common::Tip(_) | Common::Mtc(_) => {
                self.first_bytes[totals.packets] = bytes[offset];
                self.offsets[totals.packets] = offset as u16;
                self.cycles[totals.packets] = totals.cycles;
                totals.packets += 1;
            }
        }
        totals.bytes += size;
        true
    }

    pub(super) fn list_tips_and_mtcs(&mut self) {
        let totals = &mut self.totals;
        for (number, &first) in self.first_bytes[..totals.packets].iter().enumerate() {
            (self.tips[totals.tips], self.mtcs[totals.mtcs]) = (number as u16, number as u16);
            totals.tips += usize::from(first & 1 == 1 && first != MTC);
            totals.mtcs += usize::from(first == MTC);
        }
    }
}

/// The `N` elements from `start` on.
#[inline(always)]
pub fn part<const N: usize, T>(all: &[T], start: usize) -> &[T; N] {
    all[start..].first_chunk().expect("there is slack for a whole vector")
}

#[inline(always)]
pub fn part_mut<const N: usize, T>(all: &mut [T], start: usize) -> &mut [T; N] {
    all[start..].first_chunk_mut().expect("there is slack for a whole vector")
}
