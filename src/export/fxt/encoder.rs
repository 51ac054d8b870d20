//! Event records, and the strings and threads that they refer to.

use rustc_hash::FxHashMap;

use super::{FIRST_NAME, header, put, put_string, record};
use crate::calls::Names;
use crate::calls::{FrameEvent, Name, Track};

const LAST_STRING: u64 = 0x7fff;
const LAST_THREAD: u64 = 0xff;
const RECENT_KEYS: usize = 1 << 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Instant = 0,
    Counter = 1,
    Begin = 2,
    End = 3,
}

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

/// A mark's key, and the header of its record without the thread.
type Entry = (u64, u64);
const END_ENTRY: Entry = (0, header(record::EVENT, 2) | (Phase::End as u64) << 16);

/// What one encoder writes must stay together, and in order.
pub struct Encoder<'a> {
    pub bytes: Vec<u8>,
    /// Those begun so far, and instants, which Perfetto counts as slices too.
    pub slices: u64,
    pub names: &'a Names<'a>,
    strings: FxHashMap<Name, u64>,
    texts: FxHashMap<Box<str>, u64>,
    threads: FxHashMap<Track, u64>,
    /// A direct-mapped cache. Ends are in it too, so that the hot loop does not branch on them.
    recent: [Entry; RECENT_KEYS],
}

fn slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_KEYS.ilog2())) as usize
}

impl<'a> Encoder<'a> {
    pub fn new(bytes: Vec<u8>, names: &'a Names) -> Self {
        let (strings, texts, threads) = Default::default();
        Self { bytes, slices: 0, names, strings, texts, threads, recent: [END_ENTRY; RECENT_KEYS] }
    }

    pub fn put_event(&mut self, track: Track, event: &Event) {
        self.make_room(2 + 2 * event.arguments.len() as u64);
        let mut words = vec![0, event.time];
        for &(name, argument) in event.arguments {
            let name = self.text_index(name) << 16;
            match argument {
                Argument::Count(count) => words.extend([header(4, 2) | name, count]),
                Argument::Real(real) => words.extend([header(5, 2) | name, real.to_bits()]),
                Argument::Text(text) => {
                    words.push(header(6, 1) | name | self.text_index(text) << 32)
                }
                Argument::Word(word) => words.extend([header(7, 2) | name, word]),
            }
        }
        let counter_id = (event.phase == Phase::Counter).then_some(0);
        words.extend(counter_id);
        words[0] = header(record::EVENT, words.len() as u64)
            | (event.phase as u64) << 16
            | (event.arguments.len() as u64) << 20
            | self.thread_index(track) << 24
            | self.text_index(event.category) << 32
            | self.text_index(event.name) << 48;
        put(&mut self.bytes, &words);
        self.slices += u64::from(matches!(event.phase, Phase::Instant | Phase::Begin));
    }

    pub fn put_marks(&mut self, track: Track, marks: &[FrameEvent]) {
        let thread = self.thread_index(track) << 24;
        // Records are gathered in a small array, which spares each one the checks of a `Vec`.
        let mut records = [[0; 16]; 64];
        let mut rest = marks;
        while let Some(&first) = rest.first() {
            if self.recent[slot(first.key)].0 != first.key {
                self.learn(first);
            }
            let (mut count, mut slices) = (0, 0);
            for (record, mark) in records.iter_mut().zip(rest) {
                let (key, header) = self.recent[slot(mark.key)];
                if key != mark.key {
                    break;
                }
                *record = (u128::from(mark.time) << 64 | u128::from(header | thread)).to_le_bytes();
                slices += u64::from(mark.is_begin());
                count += 1;
            }
            self.bytes.extend_from_slice(records[..count].as_flattened());
            self.slices += slices;
            rest = &rest[count..];
        }
    }

    #[inline(never)]
    fn learn(&mut self, mark: FrameEvent) {
        let entry = mark.begins().map_or((mark.key, END_ENTRY.1), |(name, category)| {
            (
                mark.key,
                header(record::EVENT, 2)
                    | (Phase::Begin as u64) << 16
                    | (category as u64 + 1) << 32
                    | self.string_index(name) << 48,
            )
        });
        self.recent[slot(mark.key)] = entry;
    }

    fn string_index(&mut self, name: Name) -> u64 {
        if let Some(&index) = self.strings.get(&name) {
            return index;
        }
        self.make_room(1);
        let index = self.next_string();
        put_string(&mut self.bytes, index, &self.names.of(name));
        self.strings.insert(name, index);
        index
    }

    /// The caller has made room.
    fn text_index(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        if let Some(&index) = self.texts.get(text) {
            return index;
        }
        let index = self.next_string();
        put_string(&mut self.bytes, index, text);
        self.texts.insert(text.into(), index);
        index
    }

    fn next_string(&self) -> u64 {
        FIRST_NAME + (self.strings.len() + self.texts.len()) as u64
    }

    /// Starts the table of strings afresh unless it can take this many more.
    fn make_room(&mut self, strings: u64) {
        if self.next_string() + strings > LAST_STRING + 1 {
            self.strings.clear();
            self.texts.clear();
            self.recent.fill(END_ENTRY);
        }
    }

    fn thread_index(&mut self, track: Track) -> u64 {
        if let Some(&index) = self.threads.get(&track) {
            return index;
        }
        if self.threads.len() as u64 == LAST_THREAD {
            self.threads.clear();
        }
        let index = 1 + self.threads.len() as u64;
        let (pid, tid) = self.names.ids(track);
        put(&mut self.bytes, &[header(record::THREAD, 3) | index << 16, pid.into(), tid.into()]);
        self.threads.insert(track, index);
        index
    }
}
