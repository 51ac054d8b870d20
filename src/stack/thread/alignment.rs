//! Bridges a gap: lines the frames that returns have revealed up with the stack from before it.

use super::Thread;
use super::state::{Gap, Layer, Unknowing, UnknownCallers};
use crate::calls::Label;
use crate::stack::frames::Frame;

/// How far in from the outermost found frame the candidates are compared.
const MAX_COMPARED: usize = 64;

/// Pairs the indices of old frames, from `outer` inwards, with found frames, for as long as they
/// are the same function called from the same place.
fn same_calls<'a>(
    old: &'a [Frame],
    outer: usize,
    found: &'a [Frame],
) -> impl Iterator<Item = (usize, &'a Frame)> {
    let inward = (outer..old.len()).filter(|&index| !old[index].kind.is_landing());
    inward.zip(found.iter().rev()).take_while(move |&(index, frame)| {
        old[index].name == frame.name && (index == outer || old[index].return_to == frame.return_to)
    })
}

/// The old frame that the outermost found one is most likely to be. Of equals, the innermost.
fn best_match(old: &[Frame], found: &[Frame]) -> Option<usize> {
    let scores = (0..old.len())
        .map(|outer| (same_calls(old, outer, found).take(MAX_COMPARED).count(), outer));
    scores.max().filter(|&(score, _)| score > 0).map(|(_, outer)| outer)
}

impl Thread<'_, '_> {
    /// After an exception, goes back to the old stack as soon as just one of its frames fits.
    pub(super) fn find_catcher(&mut self) {
        let Some(hole) = self.stack.hole.as_ref().filter(|it| it.cause == Unknowing::Thrown) else {
            return;
        };
        let mut scores =
            Vec::from_iter(self.stack.layers.iter().flat_map(|Layer { frames, .. }| {
                (0..frames.len())
                    .map(|outer| same_calls(frames, outer, &hole.found).take(MAX_COMPARED).count())
                    .filter(|&score| score > 0)
            }));
        scores.sort_unstable();
        if matches!(scores[..], [_]) || matches!(scores[..], [.., second, best] if second < best) {
            self.bridge_gap();
        }
    }

    /// The layer, and the frame in it, that the outermost found frame is.
    fn place_of_found_frames(&self) -> Option<(usize, usize)> {
        let hole = self.stack.hole.as_ref().filter(|hole| hole.cause != Unknowing::Deoptimised)?;
        self.frames().first()?;
        let mut layers = self.stack.layers.iter().enumerate().rev();
        layers.find_map(|(index, layer)| Some((index, best_match(&layer.frames, &hole.found)?)))
    }

    pub(super) fn bridge_gap(&mut self) {
        let Some((index, outer)) = self.place_of_found_frames() else { return };
        self.merge_deoptimised_layers(index + 1);
        let stack = &mut *self.stack;
        let Some(hole) = &mut stack.hole else { return };

        // A frame that has returned since may be another call from the same place. It counts as
        // the same call only if it had already lasted longer than the lost trace did.
        let old = &stack.layers[index].frames;
        let is_throw = |hole: &UnknownCallers| hole.cause != Unknowing::Unseen;
        let between = stack.layers[index + 1..].iter();
        let is_adjacent = between.flat_map(|layer| &layer.hole).all(is_throw);
        let outlasts_gap = |frame: &Frame| match hole.gap {
            Some(Gap { label: Label::Gap(_), since }) => {
                since.saturating_sub(frame.start) >= hole.time - since
            }
            _ => true,
        };
        let same = same_calls(old, outer, &hole.found).take_while(|&(index, frame)| {
            old[index].has_slice() == frame.has_slice()
                && (index == outer || (is_adjacent && outlasts_gap(&old[index])))
        });
        let (kept, kept_to) =
            same.fold((0, outer), |(count, _), (index, _)| (count + 1, index + 1));
        hole.found.truncate(hole.found.len() - kept);

        let later = stack.layers[index + 1..].iter_mut().flat_map(|layer| &mut layer.hole);
        for hole in later.chain([hole]).filter(|hole| is_adjacent && is_throw(hole)) {
            hole.cause = Unknowing::Caught;
        }

        let mut layer = stack.layers.remove(index);
        self.end_in_gap(index, &layer.frames[kept_to..]);
        while self.stack.layers.len() > index {
            self.give_up_layer(index);
        }
        if let Some(hole) = std::mem::replace(&mut self.stack.hole, layer.hole) {
            self.fill_hole(&hole);
        }

        let stack = &mut *self.stack;
        let (bottom, was) = (&mut stack.frames.0[0], layer.frames[outer]);
        bottom.return_to = was.return_to;
        if bottom.name == was.name && kept > 0 {
            bottom.start = was.start;
        }
        layer.frames.truncate(outer);
        layer.frames.append(&mut stack.frames.0);
        stack.frames.0 = layer.frames;
    }
}
