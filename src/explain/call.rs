//! The unit that is timed, ranked and explained.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use crate::calls::{FiberId, Name, ParkedCall, Position, Stint, Track};

/// A piece of one track: from a function's entry until it, or what it jumped to, returns. A span
/// from one function's entry to another's counts as a call too.
#[derive(Clone, Copy)]
pub struct Call {
    pub track: Track,
    /// The events at which it begins and ends. `None` if just its times are known.
    pub events: Option<[Position; 2]>,
    /// Its place among the calls on its track, from 0.
    pub number: u64,
    /// [`Name::NONE`] for a span.
    pub function: Name,
    pub start: u64,
    pub duration: u64,
    /// Its entry or its return was not seen.
    pub is_cut: bool,
    pub has_gap: bool,
    /// The index of the task or the marked request that it is, or is a piece of.
    pub request: Option<u32>,
    /// Set if its fiber was parked meanwhile. `track` is then where it began.
    pub last_stint: Option<LastStint>,
}

/// The stint in which a parked call returned.
#[derive(Clone, Copy)]
pub struct LastStint {
    pub fiber: FiberId,
    pub track: Track,
    pub start: u64,
    /// Another fiber may have been the one that went on.
    pub is_guess: bool,
}

impl Call {
    /// Whatever ran on a track at these times, with all its callers.
    pub fn during(track: Track, start: u64, end: u64) -> Self {
        Self {
            track,
            events: None,
            number: 0,
            function: Name::NONE,
            start,
            duration: end.saturating_sub(start),
            is_cut: false,
            has_gap: false,
            request: None,
            last_stint: None,
        }
    }

    /// One that begins at this event, and has not ended yet.
    pub fn begun(track: Track, position: Position, start: u64) -> Self {
        Self { events: Some([position; 2]), ..Self::during(track, start, start) }
    }

    /// `stint` is the one on `track` in which it returned.
    pub fn of_parked(call: &ParkedCall, stint: &Stint, track: Track) -> Self {
        let (fiber, start) = (stint.fiber, stint.times.start);
        Self {
            function: call.function,
            last_stint: Some(LastStint { fiber, track, start, is_guess: call.is_guess }),
            ..Self::during(Track::Thread(call.entered_on), call.start, call.end)
        }
    }

    pub fn is_guess(&self) -> bool {
        self.last_stint.is_some_and(|stint| stint.is_guess)
    }

    pub fn ended(self, position: Position, end: u64) -> Self {
        let events = self.events.map(|[first, _]| [first, position]);
        Self { events, duration: end.saturating_sub(self.start), ..self }
    }

    pub fn end(&self) -> u64 {
        self.start + self.duration
    }

    pub fn times(&self) -> RangeInclusive<u64> {
        self.start..=self.end()
    }

    /// Lowest for the slowest.
    pub fn slowness(&self) -> impl Ord + use<> {
        (Reverse(self.duration), self.start, self.track, self.number)
    }

    /// Whether the trace has its ends. If not, the recorder's breakpoints timed it.
    pub fn is_traced(&self) -> bool {
        self.events.is_some() || self.request.is_some() || self.last_stint.is_some()
    }

    pub fn is_of_function(&self) -> bool {
        self.function != Name::NONE
    }

    pub fn is(&self, other: &Self) -> bool {
        let identity = |call: &Self| (call.track, call.events, call.start, call.request);
        identity(self) == identity(other)
    }
}
