//! Turns the chunks' moves between inlined functions into slices that nest within the frames.

use rustc_hash::FxHashMap;

use super::batch::{Batch, Part, with_work};
use crate::calls::Track;
use crate::calls::{Category, FrameEvent, Label, Name};
use crate::image::{Images, ScopeId};

#[derive(Default)]
struct TrackState {
    /// The open slices. A real frame is [`ScopeId::NONE`].
    open: Vec<ScopeId>,
    inlines: usize,
    /// A hole's marks may end frames that have inlined functions open, so what follows must wait.
    waiting: Option<(u64, Batch)>,
    /// Instructions before moves that drew nothing.
    work: u32,
}

pub struct Inliner<'a> {
    images: &'a Images,
    /// How many inlined functions may be open on a track.
    room: usize,
    chains: FxHashMap<ScopeId, Vec<(ScopeId, Name)>>,
    tracks: FxHashMap<Track, TrackState>,
}

impl<'a> Inliner<'a> {
    pub fn new(images: &'a Images, room: usize) -> Self {
        Self { images, room, chains: FxHashMap::default(), tracks: FxHashMap::default() }
    }

    pub fn expand(&mut self, batch: &Batch) -> Batch {
        let mut expanded = Batch::default();
        batch.visit(|track, part| {
            let mut state = self.tracks.remove(&track).unwrap_or_default();
            self.add(&mut state, track, part, &mut expanded);
            self.tracks.insert(track, state);
        });
        expanded
    }

    fn add(&mut self, state: &mut TrackState, track: Track, part: Part, out: &mut Batch) {
        match (state.waiting.take(), part) {
            (Some((awaited, held)), Part::Late { hole, marks }) if hole == awaited => {
                self.add(state, track, Part::Marks { marks, work: &[] }, out);
                held.visit(|_, part| self.add(state, track, part, out));
            }
            (Some((awaited, mut held)), _) => {
                held.add(track, part);
                state.waiting = Some((awaited, held));
            }
            (None, Part::Hole { time }) if state.inlines > 0 => {
                state.waiting = Some((time, Batch::default()))
            }
            (None, Part::Marks { marks, work }) => {
                with_work(marks, work)
                    .for_each(|(mark, work)| self.mark(state, track, mark, work, out));
                out.add(track, Part::Work(std::mem::take(&mut state.work).into()));
            }
            (None, _) => {
                if matches!(part, Part::Hole { .. }) {
                    state.open.clear();
                }
                out.add(track, part);
            }
        }
    }

    #[inline(always)]
    fn mark(
        &mut self,
        state: &mut TrackState,
        track: Track,
        mark: FrameEvent,
        work: u32,
        out: &mut Batch,
    ) {
        let TrackState { open, inlines, work: pending, .. } = state;
        *pending = pending.saturating_add(work);
        let mut put = |mark| out.push_counted(track, mark, std::mem::take(pending));
        if mark.is_begin() {
            open.push(ScopeId::NONE);
            return put(mark);
        }
        let base =
            open.iter().rposition(|&scope| scope == ScopeId::NONE).map_or(0, |frame| frame + 1);
        let Some(scope) = mark.moves_to() else {
            (base..=open.len()).for_each(|_| put(mark));
            *inlines -= open.len() - base;
            return open.truncate(base.saturating_sub(1));
        };
        if open[base..].last().copied().unwrap_or(ScopeId::NONE) == scope {
            return;
        }
        let chain = self.chains.entry(scope).or_insert_with(|| {
            self.images
                .scopes
                .chain(scope)
                .into_iter()
                .map(|scope| (scope, Label::Inlined(scope).into()))
                .collect()
        });
        let kept =
            open[base..].iter().zip(chain.iter()).take_while(|(old, (new, _))| *old == new).count();
        for _ in open.drain(base + kept..) {
            put(FrameEvent::end(mark.time));
            *inlines -= 1;
        }
        for &(scope, name) in chain[kept..].iter().take(self.room - *inlines) {
            put(FrameEvent::begin(mark.time, name, Category::Inline));
            open.push(scope);
            *inlines += 1;
        }
    }
}
