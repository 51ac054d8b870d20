//! A track so far, without the slices that have begun and ended: what is left is its stack.

use serde::{Deserialize, Serialize};

use crate::calls::FrameEvent;
use crate::image::ScopeId;

/// ```text
/// main  serve  <hole>  end  end  parse  <hole>  read  copy
///                      `------'                 `--------'
///         frames that the filling will begin    the known stack
/// ```
///
/// Each frame is followed by its latest move, if it has one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// What came before each unfilled hole, and that hole's time.
    before_holes: Vec<(Vec<FrameEvent>, u64)>,
    latest: Vec<FrameEvent>,
}

#[inline]
fn push(events: &mut Vec<FrameEvent>, event: FrameEvent) {
    if !event.is_begin() {
        events.pop_if(|last| last.moves_to().is_some());
    }
    if !event.is_end() || events.pop_if(|last| last.is_begin()).is_none() {
        events.push(event);
    }
}

fn known_stack(events: &[FrameEvent]) -> &[FrameEvent] {
    &events[events.partition_point(|event| event.is_end())..]
}

impl Outline {
    pub fn push(&mut self, event: FrameEvent) {
        push(&mut self.latest, event);
    }

    pub fn push_hole(&mut self, time: u64) {
        self.before_holes.push((std::mem::take(&mut self.latest), time));
    }

    /// Gives the known stack before the hole.
    pub fn fill(&mut self, hole: u64, filling: &[FrameEvent]) -> Vec<FrameEvent> {
        let Some(index) = self.before_holes.iter().rposition(|&(_, time)| time == hole) else {
            return Vec::new();
        };
        let (mut joined, _) = self.before_holes.remove(index);
        let stack = known_stack(&joined).to_vec();
        let after = self.before_holes.get_mut(index).map_or(&mut self.latest, |(after, _)| after);
        filling.iter().chain(&*after).for_each(|&event| push(&mut joined, event));
        *after = joined;
        stack
    }

    pub fn holes(&self) -> Vec<u64> {
        self.before_holes.iter().map(|&(_, time)| time).collect()
    }

    /// The frames and moves since the last unfilled hole.
    pub fn stack(&self) -> &[FrameEvent] {
        known_stack(&self.latest)
    }

    pub fn is_in_inlined_function(&self) -> bool {
        self.stack().iter().any(|event| event.moves_to().is_some_and(|to| to != ScopeId::NONE))
    }

    /// Replaces the scope of each move.
    pub fn map_scopes(&mut self, mut map: impl FnMut(ScopeId) -> ScopeId) {
        let earlier = self.before_holes.iter_mut().flat_map(|(events, _)| events);
        for event in earlier.chain(&mut self.latest) {
            if let Some(scope) = event.moves_to() {
                *event = FrameEvent::move_to(event.time, map(scope));
            }
        }
    }
}
