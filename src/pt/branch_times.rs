//! The times of a scan's branch packets: exactly those of stepping the clock packet by packet.
//!
//! Between two MTCs, time is a linear function of the cycle count. So the clock is stepped once for
//! each such period, and the packets' times are worked out side by side, in loops that the compiler
//! turns into vector code. That costs less than working out only those that events need.

use super::clock::Clock;
use super::packets::Common;
use super::scan::{Columns, ROOM, SCAN_BYTES, part, part_mut};
use super::timing::Timing;
use crate::recording::TimeScale;

/// Enough for most periods to need no loop.
const AT_ONCE: usize = 16;

/// Both by the number of the packet.
pub struct BranchTimes {
    /// From the start of the scan's first period.
    ticks: [u32; ROOM],
    /// Counted from 1. The time before the first packet comes first.
    pub nanoseconds: [u64; ROOM],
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
        let (mut first, mut start_cycles, mut start_offset) = (0, 0, 0);
        // The clock can step back at an MTC, and the packets' times must not.
        let mut earliest = 0;
        for period in 0..totals.mtcs + 1 {
            let is_last = period == totals.mtcs;
            let end = if is_last { totals.packets } else { columns.mtcs[period].into() };
            let (end_cycles, end_offset) = match is_last {
                true => (totals.cycles, totals.bytes),
                false => (columns.cycles[end], columns.offsets[end].into()),
            };
            // Its size matters only if it must first make up for periods that had no CYC.
            let first_cyc = match clock.discounts_next_cyc() {
                true if totals.has_cyc => first_cyc(bytes, start_offset, end_offset),
                true => None,
                false => Some(0),
            };
            let line = clock.line(first_cyc.unwrap_or(0));
            let cycles = end_cycles - start_cycles;
            let narrow = line.narrow(origin, start_cycles, cycles)?;

            let mut number = first;
            while {
                let cycles: [u16; AT_ONCE] = *part(&columns.cycles, number);
                let ticks: &mut [u32; AT_ONCE] = part_mut(&mut self.ticks, number);
                for index in 0..AT_ONCE {
                    ticks[index] = narrow.ticks(cycles[index]).max(earliest);
                }
                number += AT_ONCE;
                number < end
            } {}
            let last = self.ticks[end.wrapping_sub(1) % SCAN_BYTES];
            earliest = std::hint::select_unpredictable(end == first, earliest, last);

            if first_cyc.is_some() {
                clock.follow(line, cycles);
            }
            if !is_last {
                clock.mtc(bytes[end_offset + 1]);
            }
            (first, start_cycles, start_offset) = (end + 1, end_cycles, end_offset);
        }
        Some(clock)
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

    /// For a trace without timestamps, and for times that are damaged or far apart.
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
