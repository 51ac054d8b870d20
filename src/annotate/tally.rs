//! What the edges of watched functions have cost.

use std::ops::{AddAssign, Index, Neg, Sub};

use rustc_hash::FxHashMap;

use crate::flow::EdgeId;

/// Where a thread is while a function waits for control to come back.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Elsewhere {
    #[default]
    Callee,
    Kernel,
    OffCpu,
    /// In a gap, a guest or code that was not traced.
    Untraced,
}

/// Nanoseconds by [`Elsewhere`]. They are signed, because a recursion takes back what it has
/// counted twice, and may do so first.
#[derive(Clone, Copy, Default)]
pub struct Away([i64; 4]);

impl Away {
    pub fn total(self) -> i64 {
        self.0.into_iter().fold(0, i64::wrapping_add)
    }

    /// With the rest of `duration` spent in `place`.
    #[inline(always)]
    pub fn filled_to(mut self, duration: u64, place: Elsewhere) -> Self {
        let rest = (duration as i64).wrapping_sub(self.total());
        self.0[place as usize] = self.0[place as usize].wrapping_add(rest);
        self
    }
}

impl Index<Elsewhere> for Away {
    type Output = i64;

    fn index(&self, place: Elsewhere) -> &i64 {
        &self.0[place as usize]
    }
}

impl AddAssign for Away {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|place| self.0[place].wrapping_add(other.0[place]));
    }
}

impl Neg for Away {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.map(i64::wrapping_neg))
    }
}

impl Sub for Away {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        self += -other;
        self
    }
}

#[derive(Clone, Copy, Default)]
pub struct EdgeCost {
    pub count: u64,
    /// Its own time, in [`crate::flow::TICKS_PER_NS`].
    pub ticks: u64,
    /// How often a timestamp came at its end.
    pub timestamps: u64,
    /// From its end until its frame ran again.
    pub away: Away,
    /// Before its start, in a frame whose earlier steps are not in the selected trace.
    pub away_before: Away,
}

impl AddAssign for EdgeCost {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.ticks = self.ticks.saturating_add(other.ticks);
        self.timestamps += other.timestamps;
        self.away += other.away;
        self.away_before += other.away_before;
    }
}

#[derive(Clone, Default)]
pub struct Tally(pub FxHashMap<EdgeId, EdgeCost>);

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|(&edge, &cost)| *self.0.entry(edge).or_default() += cost);
    }
}
