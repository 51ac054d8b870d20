//! The times of a scan's branch packets: exactly those of stepping the clock packet by packet.
//!
//! Between two MTCs, time is a linear function of the cycle count. So the clock is stepped once for
//! each such period, and the packets' times are worked out side by side, in loops that the compiler
//! turns into vector code. That costs less than working out only those that events need.

use super::clock::{Clock, NarrowLine};
use super::packets::Common;
use super::scan::{Columns, ROOM, SCAN_BYTES, part, part_mut};
use super::timing::Timing;
use crate::recording::TimeScale;

/// Enough for most periods to need no loop.
const AT_ONCE: usize = 16;

/// The packets from one MTC to the next.
#[derive(Clone, Copy, Default)]
struct Period {
    number: usize,
    first_packet: usize,
    start_cycles: u16,
    /// The clock can step back at an MTC, and the packets' ticks must not.
    earliest: u32,
}

impl Period {
    /// The number of the packet that ends it, unless the scan ends first.
    #[inline(always)]
    fn mtc(self, columns: &Columns) -> Option<usize> {
        let mtc = usize::from(columns.mtcs[self.number % SCAN_BYTES]) % SCAN_BYTES;
        (self.number < columns.totals.mtcs).then_some(mtc)
    }
}

#[inline(always)]
fn payload(bytes: &[u8], columns: &Columns, mtc: usize) -> u8 {
    bytes[usize::from(columns.offsets[mtc]) + 1]
}

/// Both by the number of the packet.
pub struct BranchTimes {
    /// From the start of the scan's first period.
    ticks: [u32; ROOM],
    /// Counted from 1. The time before the first packet comes first.
    pub nanoseconds: [u64; 1 << 16],
}

impl BranchTimes {
    /// Takes the clock through the scanned `bytes`. Times start at `now` and never fall.
    #[inline(always)]
    pub fn work_out(
        &mut self,
        (bytes, start): (&[u8], usize),
        columns: &Columns,
        clock: &mut Clock,
        timing: Timing,
        now: u64,
    ) {
        self.nanoseconds[0] = now;
        let origin = clock.line(0).base;
        // Beyond these, time could wrap round within the scan.
        if let Some(scale) = timing.scale
            && (origin | scale.nanoseconds(origin)) >> 63 == 0
            && per_tick(scale) >> 48 == 0
            && !(columns.totals.has_cyc && clock.counts_finely())
            && let Some(advanced) = self.count_ticks(&bytes[start..], columns, clock.clone())
        {
            *clock = advanced;
            self.convert(columns.totals.packets, scale, origin, (now, timing.latest));
        } else {
            self.step_by_packet((bytes, start), columns.totals.bytes, clock, timing);
        }
    }

    /// Gives the clock at the end, or `None` if the ticks did not all fit in 32 bits.
    #[inline(always)]
    fn count_ticks(&mut self, bytes: &[u8], columns: &Columns, mut clock: Clock) -> Option<Clock> {
        let (totals, origin) = (columns.totals, clock.line(0).base);
        let mut period = Period::default();
        loop {
            if let Some(mut steady) = clock.steady() {
                while let Some(mtc) = period.mtc(columns)
                    && let cycles = columns.cycles[mtc] - period.start_cycles
                    && let Some(next) = steady.after(cycles, payload(bytes, columns, mtc))
                {
                    let line = steady.line().narrow(origin, period.start_cycles, cycles)?;
                    (period, steady) = (self.fill(columns, period, mtc, line), next);
                }
                clock.catch_up(steady);
            }

            let mtc = period.mtc(columns);
            let (end_cycles, end_offset) = mtc.map_or((totals.cycles, totals.bytes), |mtc| {
                (columns.cycles[mtc], columns.offsets[mtc].into())
            });
            // Its size matters only if it must first make up for periods that had no CYC.
            let first_cyc = match clock.discounts_next_cyc() {
                true if totals.has_cyc => {
                    let last_mtc = period.first_packet.checked_sub(1);
                    let start = last_mtc.map_or(0, |mtc| columns.offsets[mtc].into());
                    first_cyc(bytes, start, end_offset)
                }
                true => None,
                false => Some(0),
            };
            let line = clock.line(first_cyc.unwrap_or(0));
            let cycles = end_cycles - period.start_cycles;
            let narrow = line.narrow(origin, period.start_cycles, cycles)?;
            period = self.fill(columns, period, mtc.unwrap_or(totals.packets), narrow);
            if first_cyc.is_some() {
                clock.follow(line, cycles);
            }
            let Some(mtc) = mtc else { return Some(clock) };
            clock.mtc(payload(bytes, columns, mtc));
        }
    }

    /// Works out the ticks of a period's packets, up to its `end`. Gives the next period.
    #[inline(always)]
    fn fill(&mut self, columns: &Columns, period: Period, end: usize, line: NarrowLine) -> Period {
        let mut number = period.first_packet;
        while {
            // Lanes beyond the end are written over by the next period. The `min` changes
            // nothing, but saves the bounds checks.
            let start = number.min(SCAN_BYTES);
            let cycles: [u16; AT_ONCE] = *part(&columns.cycles, start);
            let ticks: &mut [u32; AT_ONCE] = part_mut(&mut self.ticks, start);
            for index in 0..AT_ONCE {
                ticks[index] = line.ticks(cycles[index]).max(period.earliest);
            }
            number += AT_ONCE;
            number < end
        } {}
        // Not read back from the vector, which would make each period wait for the one before.
        let last = line.ticks(columns.cycles[end.wrapping_sub(1) % SCAN_BYTES]);
        let last = std::hint::select_unpredictable(end == period.first_packet, 0, last);
        Period {
            number: period.number + 1,
            first_packet: end + 1,
            start_cycles: columns.cycles[end % SCAN_BYTES],
            earliest: period.earliest.max(last),
        }
    }

    /// Does what [`TimeScale::nanoseconds`] does, with products of 32 bits by 32, as vectors have.
    #[inline(always)]
    fn convert(&mut self, count: usize, scale: TimeScale, origin: u64, (now, latest): (u64, u64)) {
        let start = scale.nanoseconds(origin);
        let per_tick = per_tick(scale);
        let low = |value: u64| u64::from(value as u32);
        let start_fraction = low(origin.wrapping_mul(per_tick));
        let count = count.next_multiple_of(AT_ONCE);
        for (time, &ticks) in self.nanoseconds[1..][..count].iter_mut().zip(&self.ticks[..count]) {
            let ticks = u64::from(ticks);
            let since = ticks * (per_tick >> 32) + ((ticks * low(per_tick) + start_fraction) >> 32);
            *time = start.wrapping_add(since).min(latest).max(now);
        }
    }

    /// For a trace without timestamps or with few MTCs, and for times that are damaged or far apart.
    #[inline(never)]
    fn step_by_packet(
        &mut self,
        (bytes, start): (&[u8], usize),
        size: usize,
        clock: &mut Clock,
        timing: Timing,
    ) {
        let (mut offset, mut number, mut now) = (start, 0, self.nanoseconds[0]);
        while offset < start + size
            && let Some((packet, size)) = Common::read(bytes, offset)
        {
            offset += size;
            match packet {
                Common::Pad => continue,
                Common::Cyc(cycles) => {
                    clock.cyc(cycles.into());
                    continue;
                }
                Common::Mtc(crystal) => clock.mtc(crystal),
                Common::Tnt(_) | Common::Tip(_) => now = now.max(timing.estimate(clock, offset)),
            }
            number += 1;
            self.nanoseconds[number] = now;
        }
    }
}

/// Nanoseconds, with 32 fraction bits.
#[inline(always)]
fn per_tick(scale: TimeScale) -> u64 {
    scale.nanoseconds(1 << 32).wrapping_sub(scale.nanoseconds(0))
}

#[cold]
fn first_cyc(bytes: &[u8], mut offset: usize, end: usize) -> Option<u16> {
    while offset < end {
        match Common::read(bytes, offset)? {
            (Common::Cyc(cycles), _) => return Some(cycles),
            (_, size) => offset += size,
        }
    }
    None
}
