//! The two values that each marker of `ptrace_rs.h` writes into the trace: a header, and then the id.
//!
//! ```text
//!  63     57 56  54 53     47 46                 0
//! | 1011010 | kind | length  | address of the name |
//! ```

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::calls::Track;
use crate::engine::Recording;
use crate::recording::{SpaceId, ThreadId};

const MAGIC: u64 = 0b101_1010;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Begin,
    End,
    Instant,
    Suspend,
    Resume,
}

fn kind_of(header: u64) -> Option<Kind> {
    use Kind::{Begin, End, Instant, Resume, Suspend};
    let kind = [Begin, End, Instant, Suspend, Resume].get((header >> 54 & 7) as usize);
    kind.copied().filter(|_| header >> 57 == MAGIC)
}

pub fn looks_like_header(word: u64) -> bool {
    kind_of(word).is_some()
}

pub struct Marker {
    pub kind: Kind,
    pub name: Arc<str>,
    pub id: u64,
    pub track: Track,
    pub time: u64,
}

pub struct MarkerReader<'a> {
    recording: &'a Recording,
    /// By header.
    names: FxHashMap<(SpaceId, u64), Option<Arc<str>>>,
    /// Values that were part of no marker, and how many of those look like headers.
    strays: u64,
    stray_headers: u64,
}

impl<'a> MarkerReader<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, names: FxHashMap::default(), strays: 0, stray_headers: 0 }
    }

    /// Takes a thread's values with their times, and `None` for each gap. Other values are passed over.
    pub fn read(&mut self, thread: ThreadId, writes: &[Option<(u64, u64)>]) -> Vec<Marker> {
        // A signal handler's marker can come between the two values of another.
        let (mut markers, mut headers) = (Vec::new(), Vec::new());
        for &write in writes {
            let Some((time, word)) = write else {
                headers.clear();
                continue;
            };
            if let Some(header) = self.header(thread, time, word) {
                headers.push(header);
            } else if let Some((kind, name)) = headers.pop() {
                markers.push(Marker { kind, name, id: word, track: Track::Thread(thread), time });
            } else {
                self.strays += 1;
                self.stray_headers += u64::from(looks_like_header(word));
            }
        }
        markers
    }

    fn header(&mut self, thread: ThreadId, time: u64, word: u64) -> Option<(Kind, Arc<str>)> {
        let kind = kind_of(word)?;
        let (tasks, images) = (&self.recording.capture.history.tasks, &self.recording.images);
        let (space, _) = tasks.space_at(thread, time);
        let name = self.names.entry((space, word)).or_insert_with(|| {
            let bytes = images.constant(tasks.spaces.mappings(space, time), word & ((1 << 47) - 1));
            let name = bytes.and_then(|bytes| bytes.get(..(word >> 47 & 127) as usize));
            name.map(|name| String::from_utf8_lossy(name).into())
        });
        Some((kind, name.clone()?))
    }

    /// How many markers had a name that is in no file. Every other value of theirs is a header,
    /// whereas of a program's own values one in 200 might look like one.
    pub fn unreadable(&self) -> u64 {
        if self.stray_headers > self.strays / 8 { self.stray_headers } else { 0 }
    }
}
