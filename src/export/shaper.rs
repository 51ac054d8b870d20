//! Passes each track through a lens and a sieve, and counts what ran in the slices that are left.

use std::collections::BTreeMap;

use super::fxt::{Argument, Encoder, Event, Phase};
use super::sieve::{Counts, Kept, Sieve};
use crate::calls::{FrameEvent, Track};
use crate::flow::Note;
use crate::stack::{Focus, Lens, Part, Seen, with_work};

pub enum Shaped {
    Kept(Kept),
    Note(u64, Note),
}

struct TrackState {
    lens: Lens,
    sieve: Sieve,
    counts: Counts,
    now: u64,
    cycles_per_nanosecond: f64,
}

impl TrackState {
    /// This undoes the clock's conversion of CYC packets into time.
    #[inline(always)]
    fn advance(&mut self, time: u64) {
        if self.lens.is_in_code() {
            self.counts.cycles += time.saturating_sub(self.now) as f64 * self.cycles_per_nanosecond;
        }
        self.now = self.now.max(time);
    }
}

pub struct Shaper<F> {
    /// Without one, everything is shown.
    pub focus: Option<F>,
    max_depth: usize,
    threshold: u64,
    bus_megahertz: f64,
    tracks: BTreeMap<Track, TrackState>,
}

impl<F: Focus> Shaper<F> {
    pub fn new(focus: Option<F>, max_depth: usize, threshold: u64, bus_megahertz: f64) -> Self {
        Self { focus, max_depth, threshold, bus_megahertz, tracks: BTreeMap::new() }
    }

    /// Takes the parts in their true order.
    pub fn add(&mut self, track: Track, part: Part, mut put: impl FnMut(Shaped)) {
        let is_open = self.focus.is_none() || matches!(track, Track::Cpu(_));
        let state = self.tracks.entry(track).or_insert_with(|| TrackState {
            lens: Lens::new(track, is_open, self.max_depth),
            sieve: Sieve::new(self.threshold),
            counts: Counts::default(),
            now: 0,
            cycles_per_nanosecond: 0.0,
        });
        let keep = &mut |kept| put(Shaped::Kept(kept));
        match part {
            Part::Marks { marks, work } => {
                for (mark, instructions) in with_work(marks, work) {
                    state.counts.instructions += u64::from(instructions);
                    state.advance(mark.time);
                    state.lens.look(mark, &mut self.focus, |seen| {
                        if let Seen::FrameEvent(mark) = seen {
                            state.sieve.add(mark, state.counts, keep);
                        }
                    });
                }
            }
            Part::Work(instructions) => state.counts.instructions += instructions,
            Part::Speed { time, ratio } => {
                state.advance(time);
                state.cycles_per_nanosecond = f64::from(ratio) * self.bus_megahertz / 1e3;
            }
            Part::Note { time, note: note @ Note::CoreRatio(_) } => put(Shaped::Note(time, note)),
            Part::Note { time, note } if state.lens.is_open() => {
                state.sieve.pin(keep);
                put(Shaped::Note(time, note));
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, mut put: impl FnMut(Track, Shaped)) {
        for (&track, state) in &mut self.tracks {
            state.sieve.show_open(&mut |kept| put(track, Shaped::Kept(kept)));
        }
    }
}

/// What goes on each slice as arguments.
#[derive(Clone, Copy)]
pub struct Extras {
    pub source: bool,
    pub instructions: bool,
    pub cycles: bool,
}

impl Encoder<'_> {
    pub fn put_kept(&mut self, track: Track, kept: Kept, extras: Extras) {
        match kept {
            Kept::Begin(mark) => match mark
                .begins()
                .filter(|_| extras.source)
                .and_then(|(name, category)| Some((name, category, self.names.source(name)?)))
            {
                Some((name, category, source)) => {
                    let arguments = &[
                        ("file", Argument::Text(&source.file)),
                        ("line", Argument::Count(source.line.into())),
                    ];
                    let name = &self.names.of(name);
                    self.put_event(
                        track,
                        &Event {
                            phase: Phase::Begin,
                            time: mark.time,
                            category: category.name(),
                            name,
                            arguments,
                        },
                    );
                }
                None => self.put_marks(track, &[mark]),
            },
            Kept::End { time, counts, .. } if extras.instructions => {
                let cycles = counts.cycles.round() as u64;
                let per_cycle =
                    (counts.instructions as f64 / cycles as f64 * 100.0).round() / 100.0;
                let all = [
                    ("instructions", Argument::Count(counts.instructions)),
                    ("cycles", Argument::Count(cycles)),
                    ("ipc", Argument::Real(per_cycle)),
                ];
                let arguments = if extras.cycles && cycles > 0 { &all } else { &all[..1] };
                self.put_event(
                    track,
                    &Event { phase: Phase::End, time, category: "", name: "", arguments },
                );
            }
            Kept::End { time, .. } => self.put_marks(track, &[FrameEvent::end(time)]),
            Kept::Loop(run) => {
                let functions: Vec<_> =
                    run.functions.iter().flatten().map(|&name| self.names.of(name)).collect();
                let (name, arguments) = (
                    &format!("[loop: {}]", functions.join(", ")),
                    &[("count", Argument::Count(run.calls))],
                );
                self.put_event(
                    track,
                    &Event {
                        phase: Phase::Begin,
                        time: run.start,
                        category: "loop",
                        name,
                        arguments,
                    },
                );
                self.put_marks(track, &[FrameEvent::end(run.end)]);
            }
        }
    }
}
