//! The requests of the whole recording, cut to a window. One may wait through all of that.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use super::finder::{find_requests, is_selected, may_have_requests, requests_if_any};
use super::model::{Piece, Request, Requests};
use crate::engine::Decoder;
use crate::error::Result;
use crate::parallel::lock;

/// They cost a pass over the whole recording, so its windows share them.
#[derive(Clone, Default)]
pub struct AllRequests(Arc<Mutex<Option<Requests>>>);

impl AllRequests {
    /// For after a pass of `decoder`.
    pub fn selected_by(&self, decoder: &Decoder) -> Result<Requests> {
        if !decoder.selection.has_window() || !may_have_requests(decoder.recording) {
            return requests_if_any(decoder);
        }
        let (mut known, window) = (lock(&self.0), &decoder.selection.selected.times);
        let all = match &mut *known {
            Some(all) => all,
            unknown => unknown.insert(find_requests(&decoder.unselective()?)?.0),
        };
        let list =
            all.list.iter().filter(|it| it.start() <= *window.end() && *window.start() <= it.end());
        let list = list.filter(|it| {
            it.pieces.iter().any(|piece| is_selected(decoder, piece.track, piece.times.start))
        });
        let instants = (all.instants.iter())
            .filter(|it| window.contains(&it.time) && is_selected(decoder, it.track, it.time));
        Ok(Requests {
            list: list.map(|request| cut(request, window)).collect(),
            instants: instants.cloned().collect(),
            warnings: all.warnings.clone(),
        })
    }
}

/// It overlaps the window. A wait that reaches beyond that keeps a piece of no length at the edge.
fn cut(request: &Request, window: &RangeInclusive<u64>) -> Request {
    let (start, end, pieces) = (*window.start(), *window.end(), &request.pieces);
    let first = pieces.iter().rposition(|piece| piece.times.start < start).unwrap_or(0);
    let last = pieces.iter().position(|piece| piece.times.end > end).unwrap_or(pieces.len() - 1);
    let clamp = |piece: &Piece| Piece {
        times: piece.times.start.clamp(start, end)..piece.times.end.clamp(start, end),
        events: None,
        is_outside: piece.times.end < start || end < piece.times.start,
        ..piece.clone()
    };
    let mut cut = request.clone();
    cut.pieces = pieces[first..=last.max(first)].iter().map(clamp).collect();
    cut.pieces[0].waited_at = None;
    cut.instants.retain(|instant| window.contains(&instant.time));
    cut.began_earlier = request.start() < start;
    cut.is_cut |= cut.began_earlier || end < request.end();
    cut
}
