//! Fuchsia's trace format, as Perfetto reads it.
//!
//! Each batch defines the strings and threads that it uses, so batches are encoded in parallel and
//! never run out of table slots. Slices are pairs of begin and end records, because Perfetto drops
//! or misplaces complete records whose times tie, and with Intel PT ties are the norm.

use rustc_hash::FxHashMap;

use super::names::{Names, TrackName};
use crate::recording::Trigger;
use crate::stack::{Batch, Category, Mark, Name, Track};

const MAGIC: u64 = 0x0016_5478_4604_0010;

mod record {
    pub const INITIALIZATION: u64 = 1;
    pub const STRING: u64 = 2;
    pub const THREAD: u64 = 3;
    pub const EVENT: u64 = 4;
    pub const KERNEL_OBJECT: u64 = 7;
}

const INSTANT: u64 = 0;
const BEGIN: u64 = 2;
const END: u64 = 3;
const PROCESS_OBJECT: u64 = 1;
const THREAD_OBJECT: u64 = 2;
const POINTER_ARGUMENT: u64 = 7;
const OBJECT_ID_ARGUMENT: u64 = 8;

/// Strings that the preamble defines, after those of the categories.
const FIXED_STRINGS: [&str; 4] = ["process", "trigger", "arg0", "arg1"];
const PROCESS: u64 = 1 + Category::ALL.len() as u64;
const TRIGGER: u64 = PROCESS + 1;
const FIRST_ARGUMENT: u64 = PROCESS + 2;
const FIRST_NAME: u64 = PROCESS + FIXED_STRINGS.len() as u64;
const LAST_STRING: u64 = 0x7fff;
const LAST_THREAD: u64 = 0xff;
/// A record holds at most 32,760 bytes.
const MAX_STRING_BYTES: usize = 32_000;

const RECENT_KEYS: usize = 1 << 11;

const fn header(kind: u64, words: u64) -> u64 {
    kind | words << 4
}

fn put(bytes: &mut Vec<u8>, words: &[u64]) {
    bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn put_string(bytes: &mut Vec<u8>, index: u64, text: &str) {
    let (text, ellipsis) = match text.len() {
        0 => ("?", ""),
        1..=MAX_STRING_BYTES => (text, ""),
        _ => (
            &text[..(0..=MAX_STRING_BYTES - 3)
                .rfind(|&end| text.is_char_boundary(end))
                .unwrap_or(0)],
            "...",
        ),
    };
    let length = (text.len() + ellipsis.len()) as u64;
    put(bytes, &[header(record::STRING, 1 + length.div_ceil(8)) | index << 16 | length << 32]);
    bytes.extend_from_slice(text.as_bytes());
    bytes.extend_from_slice(ellipsis.as_bytes());
    bytes.resize(bytes.len().next_multiple_of(8), 0);
}

/// What a file starts with.
pub fn preamble() -> Vec<u8> {
    const TICKS_PER_SECOND: u64 = 1_000_000_000;
    let mut bytes = Vec::new();
    put(&mut bytes, &[MAGIC, header(record::INITIALIZATION, 2), TICKS_PER_SECOND]);
    for (index, text) in
        (1..).zip(Category::ALL.map(Category::name).into_iter().chain(FIXED_STRINGS))
    {
        put_string(&mut bytes, index, text);
    }
    bytes
}

pub fn put_track_name(bytes: &mut Vec<u8>, track: &TrackName) {
    let object =
        |kind: u64, words| header(record::KERNEL_OBJECT, words) | kind << 16 | FIRST_NAME << 24;
    put_string(bytes, FIRST_NAME, &track.process);
    put(bytes, &[object(PROCESS_OBJECT, 2), track.pid.into()]);
    put_string(bytes, FIRST_NAME, &track.thread);
    let owner = header(OBJECT_ID_ARGUMENT, 2) | PROCESS << 16;
    put(bytes, &[object(THREAD_OBJECT, 4) | 1 << 40, track.tid.into(), owner, track.pid.into()]);
}

pub fn put_trigger(bytes: &mut Vec<u8>, (pid, tid): (u32, u32), trigger: &Trigger) {
    let arguments = trigger.arguments.as_ref().map_or(&[][..], |arguments| arguments);
    let count = arguments.len() as u64;
    let event = header(record::EVENT, 4 + 2 * count) | INSTANT << 16 | count << 20;
    put(
        bytes,
        &[
            event | (Category::Context as u64 + 1) << 32 | TRIGGER << 48,
            trigger.time,
            pid.into(),
            tid.into(),
        ],
    );
    for (name, &value) in (FIRST_ARGUMENT..).zip(arguments) {
        put(bytes, &[header(POINTER_ARGUMENT, 2) | name << 16, value]);
    }
}

/// Appends a batch's records to `bytes`, and gives the number of slices that it begins.
pub fn put_batch(bytes: &mut Vec<u8>, batch: &Batch, names: &Names) -> u64 {
    let mut encoder = Encoder {
        bytes,
        names,
        strings: FxHashMap::default(),
        threads: FxHashMap::default(),
        recent: [END_ENTRY; RECENT_KEYS],
        slices: 0,
    };
    batch.visit_marks(|track, marks| encoder.put_marks(track, marks));
    encoder.slices
}

/// A mark's key, and the header of its record without the thread.
type Entry = (u64, u64);
const END_ENTRY: Entry = (0, header(record::EVENT, 2) | END << 16);

struct Encoder<'a> {
    bytes: &'a mut Vec<u8>,
    names: &'a Names<'a>,
    strings: FxHashMap<Name, u64>,
    threads: FxHashMap<Track, u64>,
    /// A direct-mapped cache. Ends are in it too, so that the hot loop does not branch on them.
    recent: [Entry; RECENT_KEYS],
    slices: u64,
}

fn slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_KEYS.ilog2())) as usize
}

impl Encoder<'_> {
    fn put_marks(&mut self, track: Track, marks: &[Mark]) {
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
    fn learn(&mut self, mark: Mark) {
        let entry = mark.begins().map_or((mark.key, END_ENTRY.1), |(name, category)| {
            (
                mark.key,
                header(record::EVENT, 2)
                    | BEGIN << 16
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
        if FIRST_NAME + self.strings.len() as u64 > LAST_STRING {
            self.strings.clear();
            self.recent.fill(END_ENTRY);
        }
        let index = FIRST_NAME + self.strings.len() as u64;
        put_string(self.bytes, index, &self.names.of(name));
        self.strings.insert(name, index);
        index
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
        put(self.bytes, &[header(record::THREAD, 3) | index << 16, pid.into(), tid.into()]);
        self.threads.insert(track, index);
        index
    }
}
