//! Some consecutive events of a track, held until they are written.

use super::duration_filter::{DroppedCalls, DurationFilter, Edges, Filtered, Threshold};
use super::extra::Extra;
use super::rank::Rank;
use crate::calls::{FrameEvent, PackedEvents};

/// Fewer calls than this are no loop.
const MIN_LOOP_CALLS: u64 = 16;

pub struct Ranking {
    pub ranks: Vec<Rank>,
    pub edges: Edges,
}

pub struct Piece {
    pub events: PackedEvents,
    /// Those that begin in it, instants included and loops not.
    pub slices: u64,
    /// Worked out only once the timeline may be over its budget.
    pub ranking: Option<Ranking>,
    pub loops: Vec<DroppedCalls>,
}

impl Piece {
    pub fn new(events: &[FrameEvent], slices: u64) -> Self {
        Self { events: PackedEvents::pack(events), slices, ranking: None, loops: Vec::new() }
    }

    /// One that may be filtered again.
    pub fn ranked(Filtered { events, mut ranks, edges, .. }: Filtered) -> Self {
        let slices = (ranks.len() + edges.begins.len()) as u64;
        ranks.shrink_to_fit();
        Self { ranking: Some(Ranking { ranks, edges }), ..Self::new(&events, slices) }
    }

    /// One that will not be filtered again, so that its dropped calls are either loops or gone.
    pub fn settled(events: &[FrameEvent]) -> Self {
        let (mut kept, mut loops, mut slices) = (Vec::with_capacity(events.len()), Vec::new(), 0);
        let mut rest = events;
        while let Some(&event) = rest.split_off_first() {
            let extra = Extra::of(event.key);
            let Some(Extra::Dropped { calls, functions }) = extra else {
                slices += u64::from(event.is_begin() || extra.is_some_and(Extra::is_instant));
                kept.push(event);
                continue;
            };
            let beginnings = rest.split_off(..functions.into()).unwrap_or_default();
            if calls >= MIN_LOOP_CALLS {
                kept.push(Extra::Loop(loops.len() as u32).at(event.time));
                loops.push(DroppedCalls::read(event.time, calls, beginnings));
            }
        }
        Self { loops, ..Self::new(&kept, slices) }
    }

    pub fn feed(&self, filter: &mut DurationFilter) {
        let mut events = Vec::with_capacity(self.events.len());
        self.events.unpack(0..self.events.len(), &mut events);
        filter.add(&events);
    }
}

/// Filters neighbouring pieces as one.
pub fn filter_together(pieces: &[Piece], threshold: Threshold) -> Filtered {
    let mut filter = DurationFilter::new(threshold);
    pieces.iter().for_each(|piece| piece.feed(&mut filter));
    filter.finish()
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
