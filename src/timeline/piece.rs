//! Some consecutive events of a track, held until they are written.

use std::ops::Range;

use super::duration_filter::Filtered;
use super::extra::Extra;
use super::loops::DroppedCalls;
use super::rank::{Level, level_of};
use super::ranking::{Ranking, rank};
use crate::calls::{FrameEvent, PackedEvents};

#[derive(Default)]
pub struct Piece {
    pub events: PackedEvents,
    /// Those that begin in it, instants included and loops not.
    pub slices: u64,
    /// Worked out only once the timeline may be over its budget.
    pub ranking: Option<Ranking>,
    /// By event, for the sieve. Empty until there is a ranking, or if memory is short.
    pub levels: Vec<Level>,
    pub loops: Vec<DroppedCalls>,
}

impl Piece {
    pub fn new(events: &[FrameEvent], slices: u64) -> Self {
        Self { events: PackedEvents::pack(events), slices, ..Self::default() }
    }

    /// One that may be filtered again.
    pub fn ranked(filtered: Filtered, has_levels: bool) -> Self {
        let (events, slices) =
            (filtered.events(filtered.all()), filtered.slices_in(filtered.all()));
        let (levels, mut ranking) =
            (if has_levels { filtered.levels() } else { Vec::new() }, filtered.ranking);
        ranking.ranks = ranking.ranks.to_vec();
        Self { ranking: Some(ranking), levels, ..Self::new(&events, slices) }
    }

    pub fn rank(&mut self, has_levels: bool) {
        let ranked = rank(&unpack(std::slice::from_ref(self)), 0);
        if has_levels {
            self.levels = ranked.events.iter().map(|event| level_of(event.rank)).collect();
        }
        self.ranking = Some(ranked.ranking);
    }

    /// One that will not be filtered again, so that its dropped calls are either loops or gone.
    pub fn settled(filtered: &Filtered, part: Range<usize>) -> Self {
        let mut loops = Vec::new();
        let events = filtered.gather(part.clone(), |calls, events| {
            if calls.is_loop() {
                events.push(Extra::Loop.at(calls.start));
                loops.push(*calls);
            }
        });
        Self { loops, ..Self::new(&events, filtered.slices_in(part)) }
    }
}

/// The events of neighbouring pieces.
pub fn unpack(pieces: &[Piece]) -> Vec<FrameEvent> {
    let mut events = Vec::with_capacity(pieces.iter().map(|piece| piece.events.len()).sum());
    pieces.iter().for_each(|piece| piece.events.unpack(0..piece.events.len(), &mut events));
    events
}

/// Empties the lists into tasks of neighbouring pieces, each with the index of its list.
pub fn take_groups(lists: &mut [&mut Vec<Piece>]) -> Vec<(usize, Vec<Piece>)> {
    let groups = lists.iter_mut().enumerate().flat_map(|(index, list)| {
        let groups = in_groups(std::mem::take(*list), |piece| piece.events.len());
        groups.into_iter().map(move |group| (index, group))
    });
    groups.collect()
}

/// Gathers neighbouring items until each group is a worthwhile task.
pub fn in_groups<T>(items: Vec<T>, events: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    const EVENTS_PER_GROUP: usize = 1 << 15;
    let (mut groups, mut size) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let added = events(&item);
        match groups.last_mut().filter(|_| size + added <= EVENTS_PER_GROUP) {
            Some(group) => group.push(item),
            None => {
                groups.push(vec![item]);
                size = 0;
            }
        }
        size += added;
    }
    groups
}
