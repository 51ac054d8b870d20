//! The pass that finds nothing but waits.

use std::ops::RangeInclusive;

use super::sketch::{Extent, Sketch};
use super::table::Waits;
use crate::calls::{Consumer, Needs, Run};
use crate::engine::{Decoder, Halt, Stats};
use crate::error::Result;

struct Finder(Extent);

impl Consumer for Finder {
    type Part = Vec<Sketch>;

    fn needs(&self) -> Needs {
        Needs { callers: self.0 == Extent::WithCallers, work: false }
    }

    fn wants_time_between_samples(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Vec<Sketch> {
        Vec::from_iter(Sketch::of(run, self.0))
    }

    fn join(&self, earlier: &mut Vec<Sketch>, mut later: Vec<Sketch>) {
        earlier.append(&mut later);
    }
}

impl<'r> Waits<'r> {
    /// Those of all threads and CPUs within the selected time, since any of them may be a waker.
    /// Their stacks have native frames too, which tell the kind of a wait.
    /// With `focus`, only waits that end within those times are sure to be found.
    pub fn find(decoder: &Decoder<'r>, focus: Option<&[RangeInclusive<u64>]>) -> Result<Self> {
        Ok(Self::find_with_stats(decoder, focus)?.0)
    }

    pub fn find_with_stats(
        decoder: &Decoder<'r>,
        focus: Option<&[RangeInclusive<u64>]>,
    ) -> Result<(Self, Stats)> {
        let widened = decoder.widened_to_all_frames()?;
        let extent = if focus.is_some() { Extent::WithCallers } else { Extent::WithFrames };
        Self::consume(widened.as_ref().unwrap_or(decoder), focus, extent)
    }

    /// Those of just the selection, without stacks and deduced wakers.
    pub fn of_selection(decoder: &Decoder<'r>) -> Result<Self> {
        Ok(Self::consume(decoder, None, Extent::WithoutFrames)?.0)
    }

    fn consume(
        decoder: &Decoder<'r>,
        focus: Option<&[RangeInclusive<u64>]>,
        extent: Extent,
    ) -> Result<(Self, Stats)> {
        let (finder, may_deduce) = (Finder(extent), extent != Extent::WithoutFrames);
        let consumed = decoder.try_consume(&finder, false, focus, &mut |_| Ok(()));
        let consumed = consumed.map_err(Halt::into_error)?;
        let tracks = consumed.parts.into_iter();
        Ok((Self::new(decoder.recording, tracks, may_deduce), consumed.stats.updated(decoder)))
    }
}
