//! Joins a consumer's partial results in each track's true order, although fillings come late.

use std::collections::BTreeMap;

use crate::calls::Track;

#[derive(Clone, Copy)]
pub(super) enum Order {
    Next,
    AfterHole(u64),
    FillsHole(u64),
}

/// Where a run's result belongs.
#[derive(Clone, Copy)]
pub struct Slot {
    pub(super) track: Track,
    pub(super) order: Order,
}

#[derive(Default)]
struct TrackParts<P> {
    first: P,
    /// Each with the unfilled hole before it.
    rest: Vec<(u64, P)>,
}

impl<P> TrackParts<P> {
    fn before(&mut self, index: usize) -> &mut P {
        self.rest[..index].last_mut().map_or(&mut self.first, |(_, part)| part)
    }
}

#[derive(Default)]
pub struct Joiner<P>(BTreeMap<Track, TrackParts<P>>);

impl<P: Default> Joiner<P> {
    /// Takes the results in the order in which the sequencer gave their runs.
    pub fn add(&mut self, slot: Slot, part: P, join: impl Fn(&mut P, P)) {
        let parts = self.0.entry(slot.track).or_default();
        match slot.order {
            Order::Next => join(parts.before(parts.rest.len()), part),
            Order::AfterHole(hole) => {
                parts.rest.push((hole, P::default()));
                join(parts.before(parts.rest.len()), part);
            }
            Order::FillsHole(hole) => {
                if let Some(index) = parts.rest.iter().rposition(|&(time, _)| time == hole) {
                    let (_, after) = parts.rest.remove(index);
                    join(parts.before(index), part);
                    join(parts.before(index), after);
                }
            }
        }
    }

    /// The results so far, in order. Without `Needs::callers` a track may have several, which
    /// cannot be joined yet.
    pub fn parts(&mut self) -> impl Iterator<Item = (Track, &mut P)> {
        self.0.iter_mut().flat_map(|(&track, TrackParts { first, rest })| {
            let all = std::iter::once(first).chain(rest.iter_mut().map(|(_, part)| part));
            all.map(move |part| (track, part))
        })
    }

    pub fn finish(self) -> BTreeMap<Track, P> {
        debug_assert!(self.0.values().all(|parts| parts.rest.is_empty()), "a hole is not filled");
        self.0.into_iter().map(|(track, parts)| (track, parts.first)).collect()
    }
}
