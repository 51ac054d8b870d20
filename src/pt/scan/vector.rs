//! The vector scan, for any instruction set. A mask has one bit for each of 64 bytes.

use std::hint::black_box;

use super::columns::{Columns, SCAN_BYTES, part, part_mut};
use crate::pt::packet::EXTENDED;
use crate::pt::packets::{Common, MTC, OVF, TIP};

pub const WIDTH: usize = 64;
/// The bytes of one round, and the rest of any packet that starts in them.
type Round = [u8; WIDTH + Common::MAX_SIZE];
/// A round's bytes, and the byte after each.
pub type Pairs<'a> = [&'a [u8; WIDTH]; 2];

/// What the scan needs of an instruction set. A value is proof that the CPU has it.
pub trait Vectors: Copy {
    /// The bytes that equal `value`.
    fn equal(self, bytes: &[u8; WIDTH], value: u8) -> u64;

    /// The bytes in which this bit is set.
    fn with_bit(self, bytes: &[u8; WIDTH], bit: u8) -> u64;

    /// Writes the running sum of the CYCs that start at `cycs`, from `before` on. It saturates.
    fn sum_cycles(self, bytes: Pairs, cycs: u64, before: u16, sums: &mut [u16; WIDTH]);

    /// Writes `first + n` for each bit `n` of `mask`. Like the next two, it may then write anything.
    fn list_bits(self, mask: u64, first: u16, to: &mut [u16; WIDTH]);

    /// Writes the elements that `mask` chooses, one after another.
    fn compress_bytes(self, mask: u64, bytes: &[u8; WIDTH], to: &mut [u8; WIDTH]);

    fn compress_words(self, mask: u64, words: &[u16; WIDTH], to: &mut [u16; WIDTH]);
}

/// What each byte would be if a packet started there.
struct Classes {
    cyc: u64,
    /// TNT, TIP or MTC.
    listed: u64,
    /// For the scalar scan to look at.
    other: u64,
    /// Packets of at least 2, 3, 5 and 7 bytes.
    at_least: [u64; 4],
}

impl Classes {
    #[inline(always)]
    fn of(vectors: impl Vectors, [first, second, third]: [&[u8; WIDTH]; 3]) -> Self {
        let (odd, extended) = (vectors.with_bit(first, 0), vectors.equal(first, EXTENDED));
        let cyc = odd & vectors.with_bit(first, 1);
        let long_cyc = cyc & vectors.with_bit(first, 2);
        let mtc = vectors.equal(first, MTC);
        let tip_7 = vectors.equal(first, 3 << 5 | TIP);
        let tip_5 = vectors.equal(first, 2 << 5 | TIP) | tip_7;
        let tip = vectors.equal(first, 1 << 5 | TIP) | tip_5;
        let tnt = !(odd | extended | vectors.equal(first, 0));
        // A CYC of three bytes or more, or one that an OVF may have cut short (SKD007).
        let odd_cyc = vectors.with_bit(second, 0)
            | vectors.equal(second, EXTENDED) & vectors.equal(third, OVF);
        Self {
            cyc,
            listed: tnt | tip | mtc,
            other: extended | odd & !(cyc | mtc | tip) | long_cyc & odd_cyc,
            at_least: [long_cyc | mtc | tip, tip, tip_5, tip_7],
        }
    }

    /// The bytes that packets at `starts` cover after their first.
    #[inline(always)]
    fn payloads(&self, starts: u64) -> u64 {
        let [two, three, five, seven] = self.at_least;
        let pairs = starts & five | (starts & seven) << 2;
        (starts & two) << 1 | (starts & three) << 2 | pairs << 3 | pairs << 4
    }

    /// Where packets really start, given the bytes that an earlier round's last packet covers.
    ///
    /// A byte starts a packet unless an earlier packet covers it. Each pass puts right at least the
    /// first wrong guess, and few payloads look like long packets, so three passes nearly always
    /// settle it. Going from packet to packet would be a chain of dependent loads.
    #[inline(always)]
    fn starts(&self, covered: u64) -> u64 {
        let mut starts = !covered;
        for _ in 0..3 {
            starts = !(covered | self.payloads(starts));
        }
        loop {
            let better = !(covered | self.payloads(starts));
            if better == starts {
                return starts;
            }
            starts = better;
        }
    }

    /// The bytes of the next round that packets at `starts` cover.
    #[inline(always)]
    fn overhang(&self, starts: u64) -> u64 {
        let [two, three, five, seven] = self.at_least;
        let last = Self { at_least: [two >> 56, three >> 56, five >> 56, seven >> 56], ..*self };
        last.payloads(starts >> 56) >> 8
    }
}

#[inline(always)]
pub fn scan(vectors: impl Vectors, bytes: &[u8], columns: &mut Columns) {
    let mut uses_vectors = true;
    loop {
        uses_vectors = uses_vectors && take_rounds(vectors, bytes, columns);
        if !columns.take_packet(bytes) {
            break;
        }
    }

    let Columns { first_bytes, tips, mtcs, totals, .. } = columns;
    for first in (0..totals.packets).step_by(WIDTH) {
        let valid = !u64::MAX.unbounded_shl((totals.packets - first) as u32);
        let mtc = vectors.equal(part(first_bytes, first), MTC) & valid;
        let tip = vectors.with_bit(part(first_bytes, first), 0) & valid & !mtc;
        vectors.list_bits(tip, first as u16, part_mut(tips, totals.tips));
        vectors.list_bits(mtc, first as u16, part_mut(mtcs, totals.mtcs));
        totals.tips += tip.count_ones() as usize;
        totals.mtcs += mtc.count_ones() as usize;
    }
}

/// Takes packets up to one that is for the scalar scan. False if all the rest are, because the bytes
/// or the room would run out within a round.
#[inline(always)]
fn take_rounds(vectors: impl Vectors, bytes: &[u8], columns: &mut Columns) -> bool {
    let mut totals = columns.totals;
    // Rounds are a fixed distance apart, so that the next one's loads need not wait for this one.
    let (mut offset, mut covered) = (totals.bytes, 0_u64);
    let goes_on = loop {
        totals.bytes = offset + covered.count_ones() as usize;
        let round: Option<&Round> = bytes.get(offset..).and_then(<[u8]>::first_chunk);
        let Some(round) = round.filter(|_| offset < SCAN_BYTES) else { break false };
        // If the compiler sees that these overlap, it puts them together byte by byte.
        let (first, [second, third]) =
            (part(round, 0), black_box([part(round, 1), part(round, 2)]));
        let classes = Classes::of(vectors, [first, second, third]);
        let starts = classes.starts(covered);
        let beyond = u64::MAX.unbounded_shl((SCAN_BYTES - offset) as u32);
        let stops = starts & (classes.other | beyond);
        let taken = starts & !stops & stops.wrapping_sub(1);

        let mut sums = [0; WIDTH];
        vectors.sum_cycles([first, second], taken & classes.cyc, totals.cycles, &mut sums);
        let cycles = sums[WIDTH - 1];
        if cycles == u16::MAX {
            break false;
        }
        let (listed, next) = (taken & classes.listed, totals.packets % SCAN_BYTES);
        vectors.compress_bytes(listed, first, part_mut(&mut columns.first_bytes, next));
        vectors.compress_words(listed, &sums, part_mut(&mut columns.cycles, next));
        vectors.list_bits(listed, offset as u16, part_mut(&mut columns.offsets, next));
        totals.packets += listed.count_ones() as usize;
        totals.cycles = cycles;
        totals.has_cyc |= taken & classes.cyc != 0;
        if stops != 0 {
            totals.bytes = offset + stops.trailing_zeros() as usize;
            break true;
        }
        (offset, covered) = (offset + WIDTH, classes.overhang(starts));
    };
    columns.totals = totals;
    goes_on
}
