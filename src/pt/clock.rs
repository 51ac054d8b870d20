//! Trace time in TSC ticks, from TSC, TMA, MTC, CYC and CBR packets.
//!
//! A TSC sets the time, a TMA ties it to the crystal clock, MTCs count that clock, and CYCs count
//! core cycles in between. The estimate can step back; whoever reads it keeps the maximum.
//!
//! A guest's TSC is offset from the host's by an amount that the recording does not have. So within
//! a guest, TSCs are ignored, and the crystal and the cycles carry the host's time on.

use super::packet::Packet;
use crate::recording::ClockRatios;

/// Ticks per cycle are kept in fixed point, with this many fraction bits.
const FRACTION: u32 = 8;
/// Without frequent MTCs the rounding would add up, so this many more are kept.
const FINE_FRACTION: u32 = 32;
/// From this `mtc_period` on, it would add up to tens of nanoseconds between two MTCs.
const COARSE_MTC_PERIOD: u8 = 6;
const TSC_BITS: u32 = 56;
const TMA_CRYSTAL_BITS: u32 = 16;

#[derive(Clone, Copy)]
enum Crystal {
    Unknown,
    /// Between a TSC and its TMA, an MTC cannot be placed.
    AwaitingTma,
    /// The low bits from a TMA, which has fewer than an MTC with a long period needs.
    LowBits(u32),
    At(u32),
}

/// Ticks as a function of the cycles from now on. It holds up to the next MTC.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub base: u64,
    /// These three are in fixed point. The discount is taken off, but not below zero.
    since_base: u64,
    ticks_per_cycle: u64,
    discount: u64,
}

/// A [`Line`] in 32 bits, so that a vector can work out many of its points at once.
#[derive(Clone, Copy)]
pub(super) struct NarrowLine {
    base: u32,
    intercept: u32,
    slope: u32,
    discount: u32,
}

impl Line {
    /// For ticks from `origin` on, and a cycle counter that goes from `start` for `cycles` more.
    /// `None` if they do not fit.
    #[inline(always)]
    pub fn narrow(self, origin: u64, start: u16, cycles: u16) -> Option<NarrowLine> {
        let (base, slope) = (self.base.wrapping_sub(origin), self.ticks_per_cycle as u32);
        let most = self.since_base.wrapping_add(u64::from(slope) * u64::from(cycles));
        ((base | self.since_base | self.ticks_per_cycle | most) >> 31 == 0).then(|| NarrowLine {
            base: base as u32,
            intercept: (self.since_base as u32).wrapping_sub(slope.wrapping_mul(start.into())),
            slope,
            discount: self.discount as u32,
        })
    }
}

impl NarrowLine {
    #[inline(always)]
    pub fn ticks(self, cycles: u16) -> u32 {
        let since_base = self.intercept.wrapping_add(self.slope.wrapping_mul(cycles.into()));
        self.base + (since_base.saturating_sub(self.discount) >> FRACTION)
    }
}

/// A clock just after an MTC, for as long as no MTC is missing and each period has cycles. That is
/// nearly always, and takes a quarter of the instructions.
#[derive(Clone, Copy)]
pub(super) struct SteadyClock {
    base: u64,
    ticks_per_cycle: u64,
    period_ticks: u32,
    /// The last MTC's.
    payload: u8,
}

impl SteadyClock {
    #[inline(always)]
    pub fn line(self) -> Line {
        Line { base: self.base, since_base: 0, ticks_per_cycle: self.ticks_per_cycle, discount: 0 }
    }

    /// The clock after these cycles and an MTC, if it is still steady.
    #[inline(always)]
    pub fn after(self, cycles: u16, payload: u8) -> Option<Self> {
        (cycles != 0 && payload == self.payload.wrapping_add(1)).then(|| Self {
            base: self.base.wrapping_add(self.period_ticks.into()),
            ticks_per_cycle: ((self.period_ticks << FRACTION) / u32::from(cycles)).into(),
            payload,
            ..self
        })
    }
}

#[derive(Clone)]
pub struct Clock {
    ratios: ClockRatios,
    /// The usual time between two MTCs.
    period_ticks: Option<u64>,
    /// A full TSC value near the trace's, which supplies the top byte that packets lack.
    reference: u64,
    /// The time of the last TSC or MTC, and the ticks since then, in fixed point.
    base: u64,
    since_base: u64,
    ticks_per_cycle: u64,
    /// The further fraction bits of those two.
    fine_since_base: u32,
    fine_per_cycle: u32,
    /// Ticks per cycle of the bus, with all fraction bits. A CBR says how many core cycles that is.
    ticks_per_bus_cycle: u64,
    crystal: Crystal,
    /// Ticks of whole MTC periods that passed without a CYC. The next CYC covers them too.
    uncounted: u64,
    /// Cycles since the MTC that calibration counts from, and that MTC's crystal value.
    cycles: u64,
    calibrating_from: Option<u32>,
    pub is_in_guest: bool,
}

impl Clock {
    pub fn new(ratios: ClockRatios, reference: u64) -> Self {
        Self {
            ratios,
            period_ticks: crystal_to_ticks(ratios, 1 << ratios.mtc_period),
            reference,
            base: 0,
            since_base: 0,
            ticks_per_cycle: 0,
            fine_since_base: 0,
            fine_per_cycle: 0,
            ticks_per_bus_cycle: u64::from(ratios.nominal_ratio) << (FRACTION + FINE_FRACTION),
            crystal: Crystal::Unknown,
            uncounted: 0,
            cycles: 0,
            calibrating_from: None,
            is_in_guest: false,
        }
    }

    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        self.base.wrapping_add(self.since_base >> FRACTION)
    }

    /// Moves it on, or back by wrapping round.
    pub(super) fn shift(&mut self, ticks: u64) {
        self.base = self.base.wrapping_add(ticks);
    }

    /// Whether CYCs need all fraction bits, which a [`Line`] does not have.
    #[inline(always)]
    pub(super) fn counts_finely(&self) -> bool {
        self.ratios.mtc_period >= COARSE_MTC_PERIOD
            || matches!(self.crystal, Crystal::Unknown | Crystal::AwaitingTma)
    }

    /// Takes `cycles` at this core ratio to have lasted `ticks`, unless that is far from nominal.
    pub(super) fn measure_bus(&mut self, ticks: u64, cycles: u64, ratio: u8) {
        let scaled = (u128::from(ticks) * u128::from(ratio)) << (FRACTION + FINE_FRACTION);
        let measured = scaled.checked_div(cycles.into()).and_then(|rate| u64::try_from(rate).ok());
        let nominal = self.ticks_per_bus_cycle;
        let is_plausible = |rate: &u64| nominal == 0 || rate.abs_diff(nominal) <= nominal / 32;
        self.ticks_per_bus_cycle = measured.filter(is_plausible).unwrap_or(nominal);
        self.apply(Packet::Cbr(ratio));
    }

    /// Whether the next CYC also covers MTC periods that had none, and so adds less than its cycles.
    #[inline(always)]
    pub(super) fn discounts_next_cyc(&self) -> bool {
        self.uncounted != 0
    }

    /// Where further CYCs will take the clock, if the first of them has this many cycles.
    #[inline(always)]
    pub(super) fn line(&self, first_cyc: u16) -> Line {
        let Self { base, since_base, ticks_per_cycle, .. } = *self;
        let discount = self.uncounted.min(ticks_per_cycle.wrapping_mul(first_cyc.into()));
        Line { base, since_base, ticks_per_cycle, discount }
    }

    /// The same as taking the CYCs that `line` was made for, which add up to `cycles`.
    #[inline(always)]
    pub(super) fn follow(&mut self, line: Line, cycles: u16) {
        self.uncounted = line.discount;
        self.add_cycles(cycles.into());
    }

    #[inline(always)]
    pub(super) fn steady(&self) -> Option<SteadyClock> {
        let (Crystal::At(crystal), Some(period_ticks)) = (self.crystal, self.period_ticks) else {
            return None;
        };
        let is_steady = self.calibrating_from == Some(crystal)
            && self.cycles | self.since_base | self.uncounted == 0
            && period_ticks >> (32 - FRACTION) == 0;
        is_steady.then_some(SteadyClock {
            base: self.base,
            ticks_per_cycle: self.ticks_per_cycle,
            period_ticks: period_ticks as u32,
            payload: (crystal >> self.ratios.mtc_period) as u8,
        })
    }

    /// Goes on from where the result of [`Self::steady`] has got to.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, steady: SteadyClock) {
        let crystal = u32::from(steady.payload) << self.ratios.mtc_period;
        (self.crystal, self.calibrating_from) = (Crystal::At(crystal), Some(crystal));
        (self.base, self.ticks_per_cycle) = (steady.base, steady.ticks_per_cycle);
    }

    /// Takes any packet, and ignores those that do not bear on time.
    pub fn apply(&mut self, packet: Packet) {
        match packet {
            Packet::Cyc(cycles) => self.cyc(cycles),
            Packet::Mtc(crystal) => self.mtc(crystal),
            Packet::Pip { non_root, .. } => self.is_in_guest = non_root,
            Packet::Tsc(_) if self.is_in_guest => {}
            Packet::Tsc(ticks) => {
                (self.base, self.since_base, self.uncounted) = (self.extend(ticks), 0, 0);
                self.crystal = Crystal::AwaitingTma;
                // Time may have passed with the core asleep, which would spoil a calibration.
                self.calibrating_from = None;
            }
            Packet::Tma { crystal, fast } if matches!(self.crystal, Crystal::AwaitingTma) => {
                self.base = self.base.wrapping_sub(fast.into());
                self.since_base = self.since_base.wrapping_add(u64::from(fast) << FRACTION);
                self.crystal = if self.crystal_mask() >> TMA_CRYSTAL_BITS == 0 {
                    Crystal::At(u32::from(crystal) & self.crystal_mask())
                } else {
                    Crystal::LowBits(crystal.into())
                };
            }
            Packet::Cbr(ratio) => {
                let rate = self.ticks_per_bus_cycle.checked_div(ratio.into()).unwrap_or(0);
                (self.ticks_per_cycle, self.fine_per_cycle) = (rate >> FINE_FRACTION, rate as u32);
                self.calibrating_from = None;
            }
            Packet::Ovf => self.calibrating_from = None,
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn cyc(&mut self, cycles: u64) {
        self.add_cycles(cycles);
        if self.counts_finely() {
            let fine = u128::from(cycles) * u128::from(self.fine_per_cycle)
                + u128::from(self.fine_since_base);
            self.since_base = self.since_base.wrapping_add((fine >> FINE_FRACTION) as u64);
            self.fine_since_base = fine as u32;
        }
    }

    #[inline(always)]
    fn add_cycles(&mut self, cycles: u64) {
        self.cycles = self.cycles.wrapping_add(cycles);
        let ticks = cycles.wrapping_mul(self.ticks_per_cycle).saturating_sub(self.uncounted);
        self.since_base = self.since_base.wrapping_add(ticks);
        self.uncounted = 0;
    }

    #[inline(always)]
    pub(super) fn mtc(&mut self, payload: u8) {
        let crystal = u32::from(payload) << self.ratios.mtc_period;
        let had_cycles = self.since_base != 0 || self.ticks_per_cycle == 0;
        self.calibrate(crystal);
        let last = match self.crystal {
            Crystal::At(last) => last,
            Crystal::AwaitingTma => return,
            Crystal::Unknown => crystal,
            Crystal::LowBits(low) => {
                crystal.wrapping_sub(crystal.wrapping_sub(low) & ((1 << TMA_CRYSTAL_BITS) - 1))
            }
        };
        self.crystal = Crystal::At(crystal);
        let Some(elapsed) = self.ticks_between(last, crystal) else { return };

        self.uncounted =
            if had_cycles { 0 } else { self.uncounted.wrapping_add(elapsed << FRACTION) };
        (self.base, self.since_base) = (self.base.wrapping_add(elapsed), 0);
    }

    /// Measures the length of a cycle against the crystal, which is finer than a CBR's ratio.
    #[inline(always)]
    fn calibrate(&mut self, crystal: u32) {
        if let Some(from) = self.calibrating_from {
            let Some(elapsed) = self.ticks_between(from, crystal).filter(|_| self.cycles != 0)
            else {
                return;
            };
            self.ticks_per_cycle = divide(elapsed << FRACTION, self.cycles);
            if self.ratios.mtc_period >= COARSE_MTC_PERIOD {
                self.fine_per_cycle = fine_fraction(elapsed << FRACTION, self.cycles);
            }
        }
        (self.calibrating_from, self.cycles) = (Some(crystal), 0);
    }

    #[inline(always)]
    fn crystal_mask(&self) -> u32 {
        (1 << (self.ratios.mtc_period + 8)) - 1
    }

    #[inline(always)]
    fn ticks_between(&self, from: u32, to: u32) -> Option<u64> {
        match to.wrapping_sub(from) & self.crystal_mask() {
            elapsed if elapsed == 1 << self.ratios.mtc_period => self.period_ticks,
            elapsed => crystal_to_ticks(self.ratios, elapsed),
        }
    }

    /// The full TSC value with these low bits that is nearest to the reference.
    fn extend(&self, ticks: u64) -> u64 {
        let distance =
            (ticks.wrapping_sub(self.reference) << (64 - TSC_BITS)) as i64 >> (64 - TSC_BITS);
        self.reference.checked_add_signed(distance).unwrap_or(ticks)
    }
}

/// `None` if the recording does not give the crystal's frequency.
fn crystal_to_ticks(ratios: ClockRatios, crystal_ticks: u32) -> Option<u64> {
    let (numerator, denominator) = ratios.tsc_per_crystal;
    (u64::from(crystal_ticks) * u64::from(numerator))
        .checked_div(denominator.into())
        .filter(|_| numerator != 0)
}

#[cold]
fn fine_fraction(dividend: u64, divisor: u64) -> u32 {
    ((u128::from(dividend) << FINE_FRACTION) / u128::from(divisor)) as u32
}

/// On CPUs before Ice Lake a 64-bit division takes three times as long as a 32-bit one.
#[inline(always)]
fn divide(dividend: u64, divisor: u64) -> u64 {
    if (dividend | divisor) >> 32 == 0 {
        u64::from(dividend as u32 / divisor as u32)
    } else {
        dividend / divisor
    }
}
