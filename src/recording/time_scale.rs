//! From TSC ticks to nanoseconds on perf's clock, and back.

/// The kernel's `time_shift`, `time_mult` and `time_zero`, as a ring and a recording state them.
#[derive(Clone, Copy, Debug, Default)]
pub struct TscConversion {
    pub shift: u64,
    pub multiplier: u32,
    pub zero: u64,
}

impl TscConversion {
    /// `None` for numbers that no kernel gives: its shift is at most 32.
    pub fn scale(self) -> Option<TimeScale> {
        let multiplier = u64::from(self.multiplier) << 32_u64.checked_sub(self.shift)?;
        (multiplier != 0).then_some(TimeScale { zero: self.zero, multiplier })
    }
}

/// Turns TSC ticks into nanoseconds on perf's clock.
#[derive(Clone, Copy, Debug, Hash)]
pub struct TimeScale {
    zero: u64,
    /// Nanoseconds per tick, with 32 fraction bits. A constant shift is the cheapest.
    multiplier: u64,
}

impl TimeScale {
    /// For a trace whose TSC frequency is unknown.
    pub const TICKS: Self = Self { zero: 0, multiplier: 1 << 32 };

    /// The inverse of [`Self::nanoseconds`].
    pub fn ticks(self, time: u64) -> u64 {
        ((u128::from(time.wrapping_sub(self.zero)) << 32) / u128::from(self.multiplier)) as u64
    }

    #[inline(always)]
    pub fn nanoseconds(self, tsc: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(tsc) * u128::from(self.multiplier)) >> 32) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_follow_the_kernels_formula() {
        let (multiplier, zero) = (715_827_882, 5_000_u64.wrapping_neg());
        for (shift, tsc) in [(31, 9_000_000_123), (10, 1 << 40), (32, 1 << 60)] {
            let (whole, rest) = (tsc >> shift, tsc & ((1 << shift) - 1));
            let expected = zero.wrapping_add(whole * multiplier + ((rest * multiplier) >> shift));
            let scale = TscConversion { shift, multiplier: multiplier as u32, zero }.scale();
            assert_eq!(scale.unwrap().nanoseconds(tsc), expected);
        }
        assert!(TscConversion { shift: 33, multiplier: 1, zero }.scale().is_none());
        assert!(TscConversion::default().scale().is_none());
    }
}
