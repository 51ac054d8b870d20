//! Branch packets that have been read but not yet followed through the code.
//!
//! The outcomes of all TNT packets form one row, so that the walk does not see where a packet ends.
//! The targets of TIP packets form another. A deferred TIP then needs no reordering.
//!
//! ```text
//! packets          TNT  TIP  TNT      TNT  TIP
//! outcomes         T N       N N T    T
//! targets               a                  b
//! outcomes_before       2                  6
//! ```

use super::branch_times::BranchTimes;
use super::clock::Clock;
use super::packet::{CompressedIp, EXTENDED};
use super::packets::{Common, Packets};
use super::scan::{Columns, ROOM, SCAN_BYTES, Scanner, part, part_mut};
use super::timing::Timing;

/// How many outcomes the walk sees at once.
pub const WINDOW: usize = 4;

/// What a queue gives as the target after its last. A packet can name this address too.
pub const NO_TARGET: u64 = u64::MAX;

// Powers of two, above what a scan can hold. An index modulo one of these needs no bounds check.
const OUTCOMES: usize = 1 << 16;
const TARGETS: usize = SCAN_BYTES / 2;
/// Vector stores write this far beyond the last outcome.
const SLACK: usize = 64;

/// For each first byte of a listed packet: a short TNT's outcomes, oldest first, and their
/// number. A TIP or an MTC has none.
static SHORT_OUTCOMES: ([[u8; 8]; 256], [u16; 256]) = {
    let (mut table, mut counts) = ([[0; 8]; 256], [0; 256]);
    let mut byte: usize = 4;
    while byte < 256 {
        let count = byte.ilog2() as usize - 1;
        let mut index = 0;
        while index < count {
            table[byte][index] = (byte >> (count - index) & 1) as u8;
            index += 1;
        }
        counts[byte] = count as u16;
        byte += 2;
    }
    (table, counts)
};

/// A place in the queue: how many outcomes and how many targets have been followed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct QueuePosition {
    pub outcomes: usize,
    pub targets: usize,
}

/// A TIP packet.
#[derive(Clone, Copy)]
struct Target {
    address: u64,
    /// Counted from 1.
    packet: u16,
    /// How many outcomes come before it.
    outcomes_before: i16,
}

/// Only integers, so that all zeros is a value.
pub struct BranchQueue {
    /// Where the scan began.
    start: usize,
    end: QueuePosition,
    columns: Columns,
    times: BranchTimes,
    /// By packet.
    outcomes_before: [u16; ROOM],
    /// 1 for a branch that was taken.
    outcomes: [u8; OUTCOMES + SLACK],
    /// For each outcome, it and those after it, with the oldest in the highest of `WINDOW` bits.
    windows: [u8; OUTCOMES + SLACK],
    /// The number of each outcome's packet. Both are counted from 1, as are the targets, so that a
    /// position indexes the last one that it has passed.
    tnts: [u16; OUTCOMES + SLACK],
    targets: [Target; TARGETS + 1],
}

/// Where a queue is filled from, and what filling it takes along.
pub struct PacketStream<'a, 'bytes> {
    pub packets: &'a mut Packets<'bytes>,
    pub clock: &'a mut Clock,
    pub last_ip: &'a mut u64,
    pub timing: Timing,
    /// No packet will be earlier.
    pub now: u64,
}

impl BranchQueue {
    pub fn new() -> Box<Self> {
        // SAFETY: it is made of integers, and of a `bool` that may be false. Most of its pages are
        // never needed, and this way they are never touched.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Reads on until the queue is full, or up to the first packet that is not common.
    pub fn refill(&mut self, scanner: Scanner, stream: PacketStream) {
        let PacketStream { packets, clock, last_ip, timing, now } = stream;
        (self.start, self.end) = (packets.offset, QueuePosition::default());
        if packets.is_in_block() || Common::read(packets.bytes, self.start).is_none() {
            return;
        }
        let (all, bytes) = ((packets.bytes, self.start), &packets.bytes[self.start..]);
        scanner.scan(bytes, &mut self.columns);
        scanner.run(
            #[inline(always)]
            || self.read_outcomes(bytes),
        );
        self.read_targets(bytes, last_ip);
        scanner.run(
            #[inline(always)]
            || self.times.work_out(all, &self.columns, clock, timing, now),
        );
        packets.offset += self.columns.totals.bytes;
    }

    /// Every packet takes the same steps, since a branch on its kind would often be mispredicted.
    #[inline(always)]
    fn read_outcomes(&mut self, bytes: &[u8]) {
        let first_bytes = &self.columns.first_bytes[..self.columns.totals.packets];
        let (mut count, mut packet) = (0_u16, [0_u16; 8]);
        let (short_outcomes, short_counts) = &SHORT_OUTCOMES;
        for (&first, before) in first_bytes.iter().zip(&mut self.outcomes_before) {
            *before = count;
            for number in &mut packet {
                *number += 1;
            }
            let outcomes = &mut self.outcomes[count.into()..];
            let tnts = &mut self.tnts[usize::from(count) + 1..];
            if first == EXTENDED {
                let offset = self.columns.offsets[usize::from(packet[0] - 1)];
                count += read_long_tnt(bytes, offset, packet[0], outcomes, tnts);
                continue;
            }
            *part_mut(outcomes, 0) = short_outcomes[usize::from(first)];
            *part_mut(tnts, 0) = packet;
            count += short_counts[usize::from(first)];
        }
        let count = usize::from(count);
        self.end.outcomes = count;

        const AT_ONCE: usize = SLACK / 2;
        for start in (0..count + 1).step_by(AT_ONCE) {
            let outcomes: &[u8; AT_ONCE + WINDOW] = part(&self.outcomes, start % OUTCOMES);
            let mut windows = [0; AT_ONCE];
            for later in 0..WINDOW {
                for index in 0..AT_ONCE {
                    windows[index] = windows[index] << 1 | outcomes[index + later];
                }
            }
            *part_mut(&mut self.windows, start % OUTCOMES) = windows;
        }
    }

    #[inline(never)]
    fn read_targets(&mut self, bytes: &[u8], last_ip: &mut u64) {
        let tips = &self.columns.tips[..self.columns.totals.tips];
        let mut address = *last_ip;
        for (target, &packet) in self.targets[1..].iter_mut().zip(tips) {
            let number = usize::from(packet) % SCAN_BYTES;
            let offset = usize::from(self.columns.offsets[number]);
            let [first, payload @ ..] = *part::<{ Common::MAX_SIZE }, _>(bytes, offset);
            let payload = u64::from_le_bytes(payload);
            address = CompressedIp::complete(first >> 5, payload, address);
            let outcomes_before = self.outcomes_before[number] as i16;
            *target = Target { address, packet: packet + 1, outcomes_before };
        }
        *last_ip = address;
        self.end.targets = tips.len();
        let outcomes_before = self.end.outcomes as i16 - 1;
        self.targets[tips.len() + 1] = Target { address: NO_TARGET, packet: 0, outcomes_before };
    }

    /// The position after everything.
    #[inline(always)]
    pub fn end(&self) -> QueuePosition {
        self.end
    }

    /// The next `WINDOW` outcomes, the oldest in the highest bit. Beyond the end they mean nothing.
    #[inline(always)]
    pub fn window(&self, at: QueuePosition) -> usize {
        let window = usize::from(self.windows[at.outcomes % OUTCOMES]);
        // SAFETY: a window is zero at first, and is only ever set to `WINDOW` outcomes of 0 or 1.
        unsafe { std::hint::assert_unchecked(window < 1 << WINDOW) };
        window
    }

    #[inline(always)]
    pub fn is_taken(&self, at: QueuePosition) -> bool {
        self.window(at) >> (WINDOW - 1) != 0
    }

    #[inline(always)]
    pub fn target(&self, at: QueuePosition) -> u64 {
        self.targets[at.targets % TARGETS + 1].address
    }

    /// How many outcomes come before the next target. If none is left, before the last outcome.
    /// So a position that is not beyond this always has an outcome or a target ahead of it.
    #[inline(always)]
    pub fn outcome_limit(&self, at: QueuePosition) -> isize {
        self.targets[at.targets % TARGETS + 1].outcomes_before.into()
    }

    /// Whether a target comes next, and not an outcome or the end.
    #[inline(always)]
    pub fn is_at_target(&self, at: QueuePosition) -> bool {
        self.outcome_limit(at) == at.outcomes as isize && at.targets < self.end.targets
    }

    /// Whether the next outcome's TNT packet is the last one before the next target, or the end.
    #[inline(always)]
    pub fn is_in_last_tnt(&self, at: QueuePosition) -> bool {
        let has_target = at.targets < self.end.targets;
        let last = if has_target { self.outcome_limit(at) as usize } else { self.end.outcomes };
        self.tnts[(at.outcomes + 1) % OUTCOMES] == self.tnts[last % OUTCOMES]
    }

    #[inline(always)]
    fn time_of(&self, packet: u16) -> u64 {
        self.times.nanoseconds[usize::from(packet)]
    }

    /// The time of the last outcome that the position has passed, or else the time before the scan.
    #[inline(always)]
    pub fn outcome_time(&self, at: QueuePosition) -> u64 {
        self.time_of(self.tnts[at.outcomes % OUTCOMES])
    }

    /// The same for the last target.
    #[inline(always)]
    pub fn target_time(&self, at: QueuePosition) -> u64 {
        self.time_of(self.targets[at.targets % TARGETS].packet)
    }

    /// The time of the latest packet that the position has taken something from.
    pub fn time(&self, at: QueuePosition) -> u64 {
        self.outcome_time(at).max(self.target_time(at))
    }

    /// The offset after the last outcome's packet, in the `bytes` that it was read from.
    pub fn outcome_offset(&self, at: QueuePosition, bytes: &[u8]) -> usize {
        self.offset_after(self.tnts[at.outcomes], bytes)
    }

    /// The same for the last target.
    pub fn target_offset(&self, at: QueuePosition, bytes: &[u8]) -> usize {
        self.offset_after(self.targets[at.targets].packet, bytes)
    }

    fn offset_after(&self, packet: u16, bytes: &[u8]) -> usize {
        let offset = self.start + usize::from(self.columns.offsets[usize::from(packet - 1)]);
        offset + Common::read(bytes, offset).map_or(0, |(_, size)| size)
    }
}

/// Gives the number of outcomes.
#[inline(always)]
fn read_long_tnt(
    bytes: &[u8],
    offset: u16,
    packet: u16,
    outcomes: &mut [u8],
    tnts: &mut [u16],
) -> u16 {
    const MOST: usize = 48;
    let Some((Common::Tnt(payload), _)) = Common::read(bytes, offset.into()) else { return 0 };
    let count = payload.ilog2();
    let oldest_on_top = (payload << (64 - count)).to_be_bytes();
    for (eight, bits) in outcomes[..MOST].chunks_exact_mut(8).zip(oldest_on_top) {
        // The product has copies of `bits` nine apart, which puts each bit at the top of a byte.
        let spread = u64::from(bits).wrapping_mul(0x8040_2010_0804_0201) >> 7;
        eight.copy_from_slice(&(spread & 0x0101_0101_0101_0101).to_le_bytes());
    }
    tnts[..MOST].fill(packet);
    count as u16
}
