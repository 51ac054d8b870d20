//! Encodes settled pieces on the workers, and writes them in order.

use rustc_hash::FxHashMap;

use super::extra::Extra;
use super::fxt::{self, Argument, Encoder, Event, Phase, StringTable};
use super::loops::DroppedCalls;
use super::piece::{Piece, in_groups};
use super::shape::Shape;
use super::spreading::{Spread, Spreader};
use crate::calls::{FrameEvent, Name, Names, Track};
use crate::engine::Decoder;
use crate::error::Result;
use crate::output::Output;
use crate::parallel::{Spares, Turn, Turns};

pub struct Writer<'a, 'r> {
    decoder: &'a Decoder<'r>,
    names: &'a Names<'a>,
    output: &'a Output,
    has_source: bool,
    has_counts: bool,
    /// Turns a count of cycles into real ones. Zero if the trace does not count them.
    cycles_per_count: f64,
    pub spreader: Spreader,
    has_started: bool,
    common_strings: StringTable,
    slices: u64,
    buffers: Spares<Vec<u64>>,
}

/// What the pieces of one call of [`Writer::write`] share.
struct Round {
    strings: StringTable,
    /// For the names whose slices need no more than a header: their string's index.
    plain_names: FxHashMap<Name, u16>,
    min_loop: u64,
}

/// A piece, with its track if it is the first of that, and the spread at its start.
type Placed = (Option<Track>, Spread, Piece);

impl<'a, 'r> Writer<'a, 'r> {
    pub fn new(
        decoder: &'a Decoder<'r>,
        shape: &Shape,
        names: &'a Names<'a>,
        output: &'a Output,
    ) -> Self {
        let recording = decoder.recording;
        let has_cycles = shape.counts && recording.timer_resolution() == Some(1);
        let bus_gigahertz = recording.capture.parameters.bus_megahertz() / 1e3;
        Self {
            decoder,
            names,
            output,
            has_source: shape.source,
            has_counts: shape.counts && !recording.capture.is_sampled(),
            cycles_per_count: if has_cycles { bus_gigahertz } else { 0.0 },
            spreader: Spreader::new(shape.spreads),
            has_started: false,
            common_strings: StringTable::new(Vec::new()),
            slices: 0,
            buffers: Spares::default(),
        }
    }

    /// A track comes once more for each unfilled hole in it. Loops that are shorter than `min_loop` are left out.
    pub fn write(&mut self, tracks: Vec<(Track, Vec<Piece>)>, min_loop: u64) -> Result<()> {
        let (mut pieces, mut previous) = (Vec::<Placed>::new(), None);
        for (track, list) in tracks {
            if previous.replace(track) == Some(track) {
                self.spreader.note_hole(track);
            }
            let mut first = Some(track);
            for piece in list.into_iter().filter(|piece| piece.events.len() > 0) {
                pieces.push((first.take(), self.spreader.take(track, &piece.events), piece));
            }
        }
        let round = self.plan_round(&pieces, min_loop);
        let mut encoder = Encoder::new(Vec::new(), &round.strings, self.names);
        if !std::mem::replace(&mut self.has_started, true) {
            encoder.put_preamble();
        }
        encoder.put_strings();
        self.output.append(encoder.take_bytes())?;

        self.output.expect(pieces.iter().map(|(.., piece)| least_bytes(piece)).sum());

        let (workers, mut turns) = (&self.decoder.workers, Turns::default());
        let (this, round) = (&*self, &round);
        self.slices += workers.scope(|scope| {
            let (mut queue, mut slices) = (workers.queue::<Result<u64>>(), 0);
            for group in in_groups(pieces, |(.., piece)| piece.events.len()) {
                if queue.is_full() {
                    slices += queue.pop().unwrap_or(Ok(0))?;
                }
                let turn = turns.next();
                queue.push(scope, move || this.write_group(round, group, turn));
            }
            std::iter::from_fn(|| queue.pop())
                .try_fold(slices, |slices, more| more.map(|more| slices + more))
        })?;
        Ok(())
    }

    /// For what follows the slices.
    pub fn append(&mut self, put: impl FnOnce(&mut Encoder)) -> Result<()> {
        let mut encoder = Encoder::new(Vec::new(), &self.common_strings, self.names);
        put(&mut encoder);
        self.slices += encoder.slices;
        self.output.append(encoder.take_bytes())
    }

    /// Gives the number of slices in the file.
    pub fn finish(mut self, put_epilogue: impl FnOnce(&mut Encoder)) -> Result<u64> {
        self.append(put_epilogue)?;
        Ok(self.slices)
    }

    /// The table depends on the names alone, so the bytes do not depend on where the pieces end.
    fn plan_round(&self, pieces: &[Placed], min_loop: u64) -> Round {
        let mut uses = self.count_uses(pieces, false);
        if uses.len() > fxt::ROOM_FOR_STRINGS / 2 {
            uses = self.count_uses(pieces, true);
        }
        let describe = |uses: &[(Name, u64)]| {
            let file = |name| Some(self.names.source(name)?.file.as_str().into());
            let describe = |&(name, uses)| {
                (name, uses, self.names.of(name), self.has_source.then(|| file(name)).flatten())
            };
            Vec::from_iter(uses.iter().map(describe))
        };
        let described = self
            .decoder
            .workers
            .map(&self.decoder.stages.map, uses.chunks(128).collect(), describe)
            .concat();

        let mut loops = FxHashMap::<&[Name], (&DroppedCalls, u64)>::default();
        let all_loops = pieces.iter().flat_map(|(.., piece)| &piece.loops);
        for calls in all_loops.filter(|calls| is_drawn(calls, min_loop)) {
            loops.entry(calls.functions()).or_insert((calls, 0)).1 += 1;
        }
        let texts = described.iter().flat_map(|(_, uses, name, file)| {
            std::iter::once(name).chain(file).map(|text| (text.clone(), *uses))
        });
        let loops = loops.into_values().map(|(calls, uses)| (self.loop_name(calls).into(), uses));
        let strings = StringTable::new(texts.chain(loops).collect());
        let plain = described.iter().filter(|(.., file)| file.is_none());
        let plain_names =
            plain.filter_map(|(name, _, text, _)| Some((*name, strings.index(text)?))).collect();
        Round { strings, plain_names, min_loop }
    }

    /// Each name that occurs. How often matters only if the table may not have room for all.
    fn count_uses(&self, pieces: &[Placed], is_exact: bool) -> Vec<(Name, u64)> {
        const TASKS: usize = 16;
        let count = |pieces: &[Placed]| {
            let mut uses = FxHashMap::<Name, u64>::default();
            for (.., Piece { events, .. }) in pieces {
                let mut counts = vec![0; events.keys.len()];
                if is_exact {
                    events.blocks(0..events.len()).flatten().for_each(|(_, key)| counts[key] += 1);
                }
                for (&key, count) in events.keys.iter().zip(counts) {
                    if let Some((name, _)) = (FrameEvent { time: 0, key }).begins() {
                        *uses.entry(name).or_default() += count;
                    }
                }
            }
            uses
        };
        let tasks = pieces.chunks(pieces.len().div_ceil(TASKS).max(1)).collect();
        let mut uses = FxHashMap::<Name, u64>::default();
        for (name, count) in
            self.decoder.workers.map(&self.decoder.stages.map, tasks, count).into_iter().flatten()
        {
            *uses.entry(name).or_default() += count;
        }
        uses.into_iter().collect()
    }

    fn loop_name(&self, calls: &DroppedCalls) -> String {
        let functions = Vec::from_iter(calls.functions().iter().map(|&name| self.names.of(name)));
        format!("[loop: {}]", functions.join(", "))
    }

    /// Gives the number of slices.
    fn write_group(&self, round: &Round, group: Vec<Placed>, turn: Turn) -> Result<u64> {
        self.buffers.lend(|buffer| {
            let mut encoder = Encoder::new(std::mem::take(buffer), &round.strings, self.names);
            let encode = |(track, spread, piece): Placed| {
                track.into_iter().for_each(|track| encoder.switch_to(track));
                self.encode(round, &piece, spread, &mut encoder)
            };
            let slices = self.decoder.stages.map.time(|| group.into_iter().map(encode).sum());
            let written = self
                .decoder
                .stages
                .write
                .time(|| self.output.append_in_turn(&turn, encoder.take_bytes()));
            *buffer = encoder.into_buffer();
            written.map(|()| slices)
        })
    }

    /// Gives the number of slices.
    fn encode(&self, round: &Round, piece: &Piece, spread: Spread, encoder: &mut Encoder) -> u64 {
        let header = |&key: &u64| match (FrameEvent { time: 0, key }) {
            event if event.is_end() => (!self.has_counts).then_some(fxt::END_HEADER),
            event => {
                let (name, category) = event.begins()?;
                Some(fxt::begin_header(category, *round.plain_names.get(&name)?))
            }
        };
        let headers = Vec::from_iter(piece.events.keys.iter().map(header));
        // The payloads of the last two extras, which the next end or instant may need.
        let (mut payloads, mut loops, mut coming_loops) = ([0; 2], 0, piece.loops.iter());
        encoder.put_slices(
            &piece.events,
            &headers,
            spread,
            |encoder, event, spread| match Extra::of(event.key) {
                None if event.is_end() => self.put_counted_end(encoder, event.time, payloads),
                None => self.put_begin(encoder, event),
                Some(Extra::Count(count)) => payloads = [payloads[1], count],
                Some(Extra::WrittenHigh(half)) => payloads[1] = half.into(),
                Some(Extra::Written(half)) => {
                    let value = Argument::Word(payloads[1] << 32 | u64::from(half));
                    encoder.put_instant(event.time, "ptwrite", &[("value", value)]);
                }
                Some(Extra::Abort) => encoder.put_instant(event.time, "transaction abort", &[]),
                Some(Extra::Sleep(state)) => {
                    encoder.put_instant(event.time, &format!("enter C{state}"), &[])
                }
                Some(Extra::Loop) => {
                    if let Some(calls) =
                        coming_loops.next().filter(|calls| is_drawn(calls, round.min_loop))
                    {
                        self.put_loop(encoder, calls, spread);
                        loops += 1;
                    }
                }
                Some(Extra::Dropped { .. } | Extra::AwaitedCount(_)) => {}
            },
        );
        piece.slices + loops
    }

    fn put_begin(&self, encoder: &mut Encoder, event: FrameEvent) {
        let Some((name, category)) = event.begins() else { return };
        let source = self.has_source.then(|| self.names.source(name)).flatten();
        let arguments = source.as_ref().map(|source| {
            [("file", Argument::Text(&source.file)), ("line", Argument::Count(source.line.into()))]
        });
        encoder.put_event(&Event {
            phase: Phase::Begin,
            time: event.time,
            category: category.name(),
            name: &self.names.of(name),
            arguments: arguments.as_ref().map_or(&[], |arguments| &arguments[..]),
        });
    }

    fn put_counted_end(&self, encoder: &mut Encoder, time: u64, [instructions, cycles]: [u64; 2]) {
        let cycles = (cycles as f64 * self.cycles_per_count).round() as u64;
        let per_cycle = (instructions as f64 / cycles as f64 * 100.0).round() / 100.0;
        let all = [
            ("instructions", Argument::Count(instructions)),
            ("cycles", Argument::Count(cycles)),
            ("ipc", Argument::Real(per_cycle)),
        ];
        encoder.put_end(time, if cycles > 0 { &all } else { &all[..1] });
    }

    fn put_loop(&self, encoder: &mut Encoder, calls: &DroppedCalls, spread: Spread) {
        let (name, arguments) =
            (&self.loop_name(calls), &[("count", Argument::Count(calls.calls))]);
        encoder.put_event(&Event {
            phase: Phase::Begin,
            time: spread.not_before_last(calls.start),
            category: "loop",
            name,
            arguments,
        });
        encoder.put_end(spread.not_before_last(calls.end), &[]);
    }
}

/// Each event but a loop, which may be left out, takes at least half a complete record.
fn least_bytes(piece: &Piece) -> u64 {
    12 * (piece.events.len() - piece.loops.len()) as u64
}

fn is_drawn(calls: &DroppedCalls, min_loop: u64) -> bool {
    calls.end.saturating_sub(calls.start) >= min_loop
}
