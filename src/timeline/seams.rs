//! Applies the final threshold, also to the slices that reach from one piece into another.
//!
//! Just after a kept slice, all that is open is kept too. So between a piece's first kept slice
//! and its last, nothing depends on its neighbours, and only the seams are filtered serially:
//!
//! ```text
//! | head |  body  | tail | head |  body  | tail | nothing kept | head |  body  | tail |
//!                 `--- seam ----'        `----------- seam -----------'
//! ```

use super::duration_filter::Threshold;
use super::piece::{Piece, take_groups, unpack};
use super::sieve::{Sieved, body_of, sieve};
use super::thinning::Thinner;
use crate::calls::FrameEvent;

enum Split {
    Seam(Vec<FrameEvent>),
    Around(Box<Sieved>),
}

/// Filters some neighbouring pieces, as far as they can be by themselves.
fn split(thinner: &Thinner, pieces: Vec<Piece>, threshold: Threshold) -> Vec<Split> {
    let (mut splits, mut others) = (Vec::new(), Vec::new());
    for piece in pieces {
        let Some(body) = body_of(&piece, threshold) else {
            others.push(piece);
            continue;
        };
        splits.extend(split_together(thinner, &std::mem::take(&mut others), threshold));
        let (sieved, dropped) = sieve(piece, body, threshold);
        thinner.count_dropped(dropped);
        splits.push(Split::Around(Box::new(sieved)));
    }
    splits.extend(split_together(thinner, &others, threshold));
    splits
}

fn split_together(thinner: &Thinner, pieces: &[Piece], threshold: Threshold) -> Option<Split> {
    let events = Some(unpack(pieces)).filter(|events| !events.is_empty())?;
    let filtered = thinner.apply(&events, Threshold { ties_to_drop: 0, ..threshold });
    // Ties must be counted off in order. That is needed only if one timestamp has a tenth of
    // the budget, and so when little is left.
    let Some(body) = filtered.between_kept().filter(|_| threshold.ties_to_drop == 0) else {
        return Some(Split::Seam(filtered.events(filtered.all())));
    };
    let (head, tail) = (filtered.events(0..body.start), filtered.events(body.end..events.len()));
    Some(Split::Around(Box::new(Sieved { head, body: Piece::settled(&filtered, body), tail })))
}

/// Gives the settled pieces of each list. Unless `is_last`, its last seam stays in the list, to be
/// settled with what follows.
pub fn settle(
    thinner: &Thinner,
    mut lists: Vec<&mut Vec<Piece>>,
    mut threshold: Threshold,
    is_last: bool,
) -> Vec<Vec<Piece>> {
    let groups = take_groups(&mut lists);
    let split = |(index, group)| {
        Vec::from_iter(split(thinner, group, threshold).into_iter().map(|split| (index, split)))
    };
    let splits = thinner.decoder.workers.map(&thinner.decoder.stages.map, groups, split);

    let mut splits = splits.into_iter().flatten().peekable();
    let settle_list = |(index, list): (usize, &mut Vec<Piece>)| {
        let (mut settled, mut seam) = (Vec::new(), Vec::new());
        while let Some((_, split)) = splits.next_if(|(of, _)| *of == index) {
            match split {
                Split::Seam(events) => seam.extend(events),
                Split::Around(sieved) => {
                    let Sieved { head, body, tail } = *sieved;
                    seam.extend(head);
                    let filtered = thinner.apply(&seam, threshold);
                    settled.extend([Piece::settled(&filtered, filtered.all()), body]);
                    seam = tail;
                }
            }
        }
        let last = thinner.apply(&seam, threshold);
        threshold.ties_to_drop = last.ties_left;
        if is_last {
            settled.push(Piece::settled(&last, last.all()));
        } else if !seam.is_empty() {
            list.push(Piece::ranked(last, false));
        }
        settled
    };
    lists.into_iter().enumerate().map(settle_list).collect()
}
