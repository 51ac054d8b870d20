//! Puts records into a buffer.

use std::borrow::Cow;
use std::num::NonZeroU64;

use super::records::{
    CONTEXT_SWITCH, INITIALIZATION, KERNEL_OBJECT, MAGIC, Phase, STRING, THREAD, THREAD_SLOT,
    ThreadState, WAKEUP, event_header, header,
};
use super::slices::SliceWriter;
use super::strings::StringTable;
use crate::calls::{Category, FrameEvent, Names, PackedEvents, Track};
use crate::timeline::spreading::Spread;

/// A record holds at most 32,760 bytes, so a name can take most, and an argument little.
const MAX_NAME_BYTES: usize = 32_000;
const MAX_ARGUMENT_BYTES: usize = 600;
const OBJECT_ID_ARGUMENT: u64 = 8;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Count(u64),
    Real(f64),
    Text(&'a str),
    /// Shown in hexadecimal.
    Word(u64),
}

pub struct Event<'a> {
    pub phase: Phase,
    pub time: u64,
    pub category: &'a str,
    pub name: &'a str,
    /// At most 15.
    pub arguments: &'a [(&'a str, Argument<'a>)],
}

pub struct Encoder<'a> {
    /// Longer than what is in use, so that the hot loop need not grow or clear it.
    words: Vec<u64>,
    used: usize,
    /// The instants that were put, which Perfetto counts as slices.
    pub slices: u64,
    pub names: &'a Names<'a>,
    strings: &'a StringTable,
}

fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    match text.len() {
        0 => "?".into(),
        length if length <= most => text.into(),
        _ => format!("{}...", &text[..text.floor_char_boundary(most - 3)]).into(),
    }
}

impl<'a> Encoder<'a> {
    /// It overwrites `buffer`.
    pub fn new(buffer: Vec<u64>, strings: &'a StringTable, names: &'a Names) -> Self {
        Self { words: buffer, used: 0, slices: 0, names, strings }
    }

    /// Empties it.
    pub fn take_bytes(&mut self) -> &[u8] {
        let words = &mut self.words[..std::mem::take(&mut self.used)];
        words.iter_mut().for_each(|word| *word = word.to_le());
        object::pod::bytes_of_slice(words)
    }

    pub fn into_buffer(self) -> Vec<u64> {
        self.words
    }

    fn reserve(&mut self, words: usize) {
        self.words.resize(self.words.len().max(self.used + words), 0);
    }

    fn put(&mut self, words: &[u64]) {
        self.reserve(words.len());
        self.words[self.used..][..words.len()].copy_from_slice(words);
        self.used += words.len();
    }

    /// Gives its length in bytes.
    fn put_text(&mut self, text: &str, most: usize) -> u64 {
        let text = shortened(text, most);
        for bytes in text.as_bytes().chunks(8) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            self.put(&[u64::from_le_bytes(word)]);
        }
        text.len() as u64
    }

    /// Gives the reference to a string, and spells it out here if the table lacks it.
    fn refer_to(&mut self, text: &str, most: usize) -> u64 {
        const IS_INLINE: u64 = 0x8000;
        self.strings.index(text).map_or_else(|| IS_INLINE | self.put_text(text, most), u64::from)
    }

    /// Puts a record or an argument. `put_body` gives its header, but for its size.
    fn put_sized(&mut self, put_body: impl FnOnce(&mut Self) -> u64) {
        let start = self.used;
        self.put(&[0]);
        self.words[start] = put_body(self) | header(0, (self.used - start) as u64);
    }

    pub fn put_preamble(&mut self) {
        const TICKS_PER_SECOND: u64 = 1_000_000_000;
        self.put(&[MAGIC, header(INITIALIZATION, 2), TICKS_PER_SECOND]);
    }

    pub fn put_strings(&mut self) {
        for (index, text) in (1..).zip(&self.strings.texts) {
            self.put_sized(|this| STRING | index << 16 | this.put_text(text, MAX_NAME_BYTES) << 32);
        }
    }

    /// The events that follow are this track's.
    pub fn switch_to(&mut self, track: Track) {
        let (pid, tid) = self.names.ids(track);
        self.put(&[header(THREAD, 3) | THREAD_SLOT << 16, pid.into(), tid.into()]);
    }

    pub fn put_track_name(&mut self, track: Track) {
        const PROCESS_OBJECT: u64 = KERNEL_OBJECT | 1 << 16;
        const THREAD_OBJECT: u64 = KERNEL_OBJECT | 2 << 16;
        let track = self.names.of_track(track);
        self.put_sized(|this| {
            this.put(&[track.pid.into()]);
            PROCESS_OBJECT | this.refer_to(&track.process, MAX_NAME_BYTES) << 24
        });
        self.put_sized(|this| {
            this.put(&[track.tid.into()]);
            let name = this.refer_to(&track.thread, MAX_NAME_BYTES);
            this.put_argument("process", OBJECT_ID_ARGUMENT, track.pid.into());
            THREAD_OBJECT | name << 24 | 1 << 40
        });
    }

    fn put_argument(&mut self, name: &str, kind: u64, value: u64) {
        self.put_sized(|this| {
            let name = this.refer_to(name, MAX_ARGUMENT_BYTES);
            this.put(&[value]);
            kind | name << 16
        });
    }

    pub fn put_event(&mut self, event: &Event) {
        const COUNTER_ID: u64 = 0;
        self.put_event_with_id(event, (event.phase == Phase::Counter).then_some(COUNTER_ID));
    }

    /// Counters, and the events that Perfetto pairs up across a process, end with an id.
    pub fn put_event_with_id(&mut self, event: &Event, id: Option<u64>) {
        self.put_sized(|this| {
            this.put(&[event.time]);
            let mut refer_to =
                |text: &str| if text.is_empty() { 0 } else { this.refer_to(text, MAX_NAME_BYTES) };
            let (category, name) = (refer_to(event.category), refer_to(event.name));
            for &(name, argument) in event.arguments {
                match argument {
                    Argument::Count(count) => this.put_argument(name, 4, count),
                    Argument::Real(real) => this.put_argument(name, 5, real.to_bits()),
                    Argument::Word(word) => this.put_argument(name, 7, word),
                    Argument::Text(text) => this.put_sized(|this| {
                        let name = this.refer_to(name, MAX_ARGUMENT_BYTES);
                        6 | name << 16 | this.refer_to(text, MAX_ARGUMENT_BYTES) << 32
                    }),
                }
            }
            this.put(id.as_slice());
            event_header(event.phase, 0)
                | (event.arguments.len() as u64) << 20
                | category << 32
                | name << 48
        });
    }

    pub fn put_end(&mut self, time: u64, arguments: &[(&str, Argument)]) {
        self.put_event(&Event { phase: Phase::End, time, category: "", name: "", arguments });
    }

    pub fn put_instant(&mut self, time: u64, name: &str, arguments: &[(&str, Argument)]) {
        let category = Category::Context.name();
        self.put_event(&Event { phase: Phase::Instant, time, category, name, arguments });
        self.slices += 1;
    }

    /// One end of an arrow, at the instant that was just put.
    pub fn put_flow(&mut self, phase: Phase, time: u64, id: u64) {
        let event = Event { phase, time, category: "wakeup", name: "wakeup", arguments: &[] };
        self.put_event_with_id(&event, Some(id));
    }

    /// A switch to the thread. Threads are written one by one, so the other side is always idle.
    pub fn put_arrival(&mut self, time: u64, cpu: u32, thread: Track) {
        let tids = [0, self.names.ids(thread).1.into()];
        self.put_switch(time, cpu, tids, ThreadState::Runnable, "outgoing_weight");
    }

    pub fn put_departure(&mut self, time: u64, cpu: u32, thread: Track, state: ThreadState) {
        let tids = [self.names.ids(thread).1.into(), 0];
        self.put_switch(time, cpu, tids, state, "incoming_weight");
    }

    fn put_switch(&mut self, time: u64, cpu: u32, tids: [u64; 2], state: ThreadState, idle: &str) {
        const IDLE_WEIGHT_ARGUMENT: u64 = 1 | (i32::MIN as u64) << 32;
        self.put_sized(|this| {
            this.put(&[time, tids[0], tids[1]]);
            this.put_sized(|this| {
                IDLE_WEIGHT_ARGUMENT | this.refer_to(idle, MAX_ARGUMENT_BYTES) << 16
            });
            CONTEXT_SWITCH | 1 << 16 | u64::from(cpu as u16) << 20 | (state as u64) << 36
        });
    }

    pub fn put_wakeup(&mut self, time: u64, cpu: u32, thread: Track, waker: Option<Track>) {
        self.put_sized(|this| {
            this.put(&[time, this.names.ids(thread).1.into()]);
            if let Some(waker) = waker {
                this.put_argument("waker", OBJECT_ID_ARGUMENT, this.names.ids(waker).1.into());
            }
            WAKEUP | u64::from(waker.is_some()) << 16 | u64::from(cpu as u16) << 20
        });
    }

    /// `headers` is by key. An event that has none goes to `put_other`, with its drawn time.
    pub fn put_slices(
        &mut self,
        events: &PackedEvents,
        headers: &[Option<NonZeroU64>],
        mut spread: Spread,
        mut put_other: impl FnMut(&mut Self, FrameEvent, Spread),
    ) {
        let mut writer = SliceWriter::new(self.used);
        for mut block in events.blocks(0..events.len()) {
            loop {
                self.reserve(2 * block.len());
                let other = writer.put(&mut self.words, &mut block, headers, &mut spread);
                self.used = writer.used;
                let Some((time, key)) = other else { break };
                let event = spread.pass(FrameEvent { time, key: events.keys[key] });
                put_other(self, event, spread);
                if self.used != writer.used {
                    writer = SliceWriter::new(self.used);
                }
            }
        }
    }
}
