//! Fuchsia's trace format, as Perfetto reads it.
//!
//! Each batch defines the strings and threads that it uses, so batches are encoded in parallel and
//! never run out of table slots. Slices are pairs of begin and end records, because Perfetto drops
//! or misplaces complete records whose times tie, and with Intel PT ties are the norm.

mod encoder;

pub use encoder::{Argument, Encoder, Event, Phase};

use crate::calls::Category;
use crate::calls::TrackName;

pub const MAGIC: u64 = 0x0016_5478_4604_0010;

mod record {
    pub const INITIALIZATION: u64 = 1;
    pub const STRING: u64 = 2;
    pub const THREAD: u64 = 3;
    pub const EVENT: u64 = 4;
    pub const KERNEL_OBJECT: u64 = 7;
}

const PROCESS_OBJECT: u64 = 1;
const THREAD_OBJECT: u64 = 2;
const OBJECT_ID_ARGUMENT: u64 = 8;

/// The preamble defines a string for each category, and then this one.
const PROCESS: u64 = 1 + Category::ALL.len() as u64;
const FIRST_NAME: u64 = PROCESS + 1;
/// A record holds at most 32,760 bytes.
const MAX_STRING_BYTES: usize = 32_000;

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
    for (index, text) in (1..).zip(Category::ALL.map(Category::name).into_iter().chain(["process"]))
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
