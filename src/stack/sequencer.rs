//! Makes runs of the stitch's batches: fills their holes, gives each run its stack, and cuts the
//! tracks to the selection. It is serial, and reads a chunk's own events only where it cuts them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{Batch, Entry, Piece};
use super::cut::Cut;
use super::hindsight::{Hindsight, Straggler};
use super::joiner::Order;
use super::pending_run::PendingRun;
use super::track_writer::{Output, TrackState, TrackWriter};
use crate::calls::{FrameEvent, RunId, Track};
use crate::flow::Cause;
use crate::image::ScopeId;

pub struct Sequencer<'a> {
    cut: &'a Cut,
    /// From an earlier pass. Without it, fillings come as late runs, and times cannot be cut.
    known: Option<&'a Hindsight>,
    learnt: Hindsight,
    tracks: BTreeMap<Track, TrackState>,
    output: Output,
    /// The id that each unfilled hole's run has in a pass that knows its filling.
    hole_ids: FxHashMap<(Track, u64), RunId>,
    /// What is earlier than this is a straggler.
    checkpoint_time: u64,
    /// A late filling may end inlined functions, so the runs after its hole could be wrong.
    pub needs_hindsight: bool,
}

impl<'a> Sequencer<'a> {
    pub fn new(cut: &'a Cut, known: Option<&'a Hindsight>) -> Self {
        Self {
            cut,
            known,
            learnt: Hindsight::default(),
            tracks: BTreeMap::new(),
            output: Output::default(),
            hole_ids: FxHashMap::default(),
            checkpoint_time: 0,
            needs_hindsight: false,
        }
    }

    fn writer(&mut self, track: Track) -> TrackWriter<'_> {
        let state = self.tracks.entry(track).or_default();
        TrackWriter { track, state, cut: self.cut, output: &mut self.output }
    }

    pub fn sequence(&mut self, batch: Batch) -> Vec<PendingRun> {
        let mut entries = batch.entries;
        let mut fillings = take_timely_fillings(&mut entries);
        for (track, entry) in entries {
            match entry {
                Entry::Piece(Piece::Event(event)) => self.add_event(track, event),
                Entry::Piece(piece) => self.writer(track).add(piece),
                Entry::Hole { time, since } => match fillings.remove(&(track, time)) {
                    Some(events) => events.into_iter().for_each(|at| self.add_event(track, at)),
                    None => {
                        self.note_straggler(track, since, Straggler::Hole(time));
                        self.add_hole(track, time);
                    }
                },
                Entry::Filling { hole, events } => self.add_late_filling(track, hole, events),
                Entry::Migration { time, cpu } => self.migrate(track, time, cpu),
            }
        }
        if batch.ends_cut {
            self.finish_cut();
        }
        self.output.batch += 1;
        std::mem::take(&mut self.output.runs)
    }

    fn add_event(&mut self, track: Track, event: FrameEvent) {
        if let Track::Thread(_) = track {
            self.note_straggler(track, event.time, Straggler::Event(event));
        }
        self.writer(track).add_event(event);
    }

    fn note_straggler(&mut self, track: Track, time: u64, straggler: Straggler) {
        if time < self.checkpoint_time {
            self.learnt.stragglers.push((self.output.batch, track, straggler));
        }
    }

    fn migrate(&mut self, track: Track, time: u64, cpu: u32) {
        let mut writer = self.writer(track);
        if let Some((earlier, _)) = writer.state.at.migration {
            writer.cross_edges(earlier);
            writer.state.at.advance(earlier);
        }
        writer.state.at.migration = Some((time, cpu));
    }

    /// The filling is a run of its own, whether or not it is known, so that ids do not change.
    fn add_hole(&mut self, track: Track, hole: u64) {
        let known = self.known;
        let mut writer = self.writer(track);
        writer.break_run();
        if let Some(known) = known {
            known.filling(track, hole).iter().for_each(|&event| writer.add_event(event));
            return writer.break_run();
        }
        let id = writer.run_id();
        writer.break_run();
        let is_in_inlined_function = writer.state.outline.is_in_inlined_function();
        writer.state.outline.push_hole(hole);
        writer.state.at.advance(hole);
        if writer.cut.has_track(track) {
            writer.ensure_run(Order::AfterHole(hole));
            self.needs_hindsight |= is_in_inlined_function;
            self.hole_ids.insert((track, hole), id);
        }
    }

    fn add_late_filling(&mut self, track: Track, hole: u64, events: Vec<FrameEvent>) {
        if self.known.is_some() {
            return;
        }
        let id = self.hole_ids.remove(&(track, hole));
        let mut writer = self.writer(track);
        let stack = writer.state.outline.fill(hole, &events);
        if let Some(id) = id {
            let index = writer.start_run(id, Order::FillsHole(hole), stack);
            events.iter().for_each(|&event| writer.output.runs[index].push(Piece::Event(event)));
        }
        self.learnt.fillings.insert((track, hole), events);
    }

    /// Ends the tracks at the end of the selected time, which the stitch has got past.
    fn finish_cut(&mut self) {
        let stragglers = self.known.map_or(&[][..], |known| &known.stragglers);
        let first = stragglers.partition_point(|&(batch, ..)| batch < self.output.batch);
        for &(_, track, straggler) in &stragglers[first..] {
            if self.writer(track).state.at.now > *self.cut.times.end() {
                continue;
            }
            match straggler {
                Straggler::Event(event) => self.writer(track).add_event(event),
                Straggler::Hole(hole) => self.add_hole(track, hole),
            }
        }
        for track in Vec::from_iter(self.tracks.keys().copied()) {
            self.writer(track).cross_edges(u64::MAX);
        }
    }

    /// The latest time on any track.
    pub fn latest_time(&self) -> u64 {
        self.tracks.values().map(|state| state.at.now).max().unwrap_or(0)
    }

    /// Gives its state, and the scopes in that, whose numbers hold only in this process. No
    /// chunk's events before `settled_until` may be still to come.
    pub fn checkpoint(&mut self, settled_until: u64) -> postcard::Result<(Vec<u8>, Vec<ScopeId>)> {
        self.checkpoint_time = self.checkpoint_time.max(settled_until);
        let mut scopes = Vec::new();
        for state in self.tracks.values_mut() {
            state.outline.map_scopes(|scope| {
                scopes.push(scope);
                scope
            });
        }
        Ok((postcard::to_stdvec(&(self.output.batch, &self.tracks))?, scopes))
    }

    /// Takes up a checkpoint's state. `renumber` gives each of its scopes' numbers here.
    pub fn restore(
        &mut self,
        state: &[u8],
        renumber: impl Fn(ScopeId) -> ScopeId,
    ) -> postcard::Result<()> {
        (self.output.batch, self.tracks) = postcard::from_bytes(state)?;
        for (&track, TrackState { outline, .. }) in &mut self.tracks {
            outline.map_scopes(&renumber);
            for (hole, known) in outline.holes().into_iter().zip(self.known.iter().cycle()) {
                outline.fill(hole, known.filling(track, hole));
            }
        }
        Ok(())
    }

    pub fn gaps_at_start(&self) -> &[Cause] {
        &self.output.gaps_at_start
    }

    pub fn into_hindsight(self) -> Hindsight {
        self.learnt
    }
}

/// Removes the fillings whose holes are in the same batch, as most are.
fn take_timely_fillings(
    entries: &mut Vec<(Track, Entry)>,
) -> FxHashMap<(Track, u64), Vec<FrameEvent>> {
    let (mut holes, mut fillings) = (FxHashSet::default(), FxHashMap::default());
    entries.retain_mut(|(track, entry)| match entry {
        Entry::Hole { time, .. } => {
            holes.insert((*track, *time));
            true
        }
        Entry::Filling { hole, events } if holes.remove(&(*track, *hole)) => {
            fillings.insert((*track, *hole), std::mem::take(events));
            false
        }
        _ => true,
    });
    fillings
}
