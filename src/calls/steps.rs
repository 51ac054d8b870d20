//! The steps through watched functions, in their places among a run's frame events.

use std::ops::Range;
use std::sync::Arc;

use crate::flow::Step;

/// Steps with no frame event between them.
#[derive(Clone, Copy)]
pub struct StepGroup {
    /// How many of the chunk's events come before it.
    pub events_before: usize,
    /// The index after its last step.
    pub end: usize,
}

#[derive(Default)]
pub struct ChunkSteps {
    pub steps: Vec<Step>,
    pub groups: Vec<StepGroup>,
}

/// Some consecutive groups of one chunk. Runs share the chunk, so that steps are never copied.
#[derive(Clone)]
pub struct Steps {
    pub chunk: Arc<ChunkSteps>,
    pub groups: Range<usize>,
    /// The chunk's event that their places are counted from.
    pub first_event: usize,
}

impl Steps {
    fn span(&self, groups: Range<usize>) -> Range<usize> {
        let end_before =
            |group: usize| group.checked_sub(1).map_or(0, |last| self.chunk.groups[last].end);
        end_before(groups.start)..end_before(groups.end)
    }

    pub fn count(&self) -> usize {
        self.span(self.groups.clone()).len()
    }

    /// Whether none of the chunk's events comes before or among them.
    pub fn precede_all_events(&self) -> bool {
        self.chunk.groups[self.groups.clone()]
            .last()
            .is_none_or(|last| last.events_before == self.first_event)
    }

    /// Each group, with the number of events before it.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[Step])> {
        self.groups.clone().map(|group| {
            let place = self.chunk.groups[group].events_before - self.first_event;
            (place, &self.chunk.steps[self.span(group..group + 1)])
        })
    }

    /// The same, as pieces that can be placed anew.
    pub fn split(&self) -> impl Iterator<Item = (usize, Self)> {
        self.groups.clone().map(|group| {
            let first_event = self.chunk.groups[group].events_before;
            let alone = Self { chunk: self.chunk.clone(), groups: group..group + 1, first_event };
            (first_event - self.first_event, alone)
        })
    }
}
