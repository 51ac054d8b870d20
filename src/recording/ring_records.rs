//! Parses the records that the recorder drains from the kernel's rings, before they are in a file.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::attr::{Attr, Attrs, Task};
use super::format::record;
use super::framing::{Framing, RECORD_HEADER_SIZE, Record};
use super::sample::Fields;
use super::sideband::{self, Mmap, Sideband};
use super::write::{EventDescription, ProcessMapping, SampleId};

/// Reads the records of events that all have one layout, and start their samples with their id.
#[derive(Clone)]
pub struct RingParser(Arc<Attrs>);

pub struct RingRecord<'a> {
    /// The whole record, as it goes into the file.
    pub bytes: &'a [u8],
    /// One of [`record`].
    pub kind: u32,
    pub id: SampleId,
    /// `None` for a record that tells a decoder nothing.
    pub content: Option<Sideband<'a>>,
}

impl RingParser {
    /// Takes the bytes of the events' `perf_event_attr`.
    pub fn new(attr: &[u8]) -> Self {
        let mut attrs = Attrs::default();
        attrs.add(Attr::parse(attr).unwrap_or_default(), &[]);
        Self(attrs.into())
    }

    /// For events whose layouts differ, such as tracepoints.
    pub fn of_events(events: &[EventDescription]) -> Self {
        let mut attrs = Attrs::default();
        for event in events {
            let ids = Vec::from_iter(event.ids.iter().flat_map(|id| id.to_le_bytes()));
            attrs.add(Attr::parse(&event.attr).unwrap_or_default(), &ids);
            event.tracepoint.iter().for_each(|tracepoint| attrs.describe(&tracepoint.format()));
        }
        Self(attrs.into())
    }

    pub fn records<'a>(&self, drained: &'a [u8]) -> impl Iterator<Item = RingRecord<'a>> + use<'a> {
        let parser = self.clone();
        Framing::new(drained, 0..drained.len()).map(move |record| {
            let (stamp, content) = sideband::parse(&parser.0, &record).unzip();
            let stamp = stamp.or_else(|| parser.0.stamp(record.body)).unwrap_or_default();
            let Task { pid, tid } = stamp.task.unwrap_or(Task::UNKNOWN);
            let (cpu, event) =
                (stamp.cpu.unwrap_or(u32::MAX), parser.event_id(&record).unwrap_or(0));
            RingRecord {
                bytes: &drained[record.offset - RECORD_HEADER_SIZE..record.payload.end],
                kind: record.kind,
                id: SampleId { pid, tid, time: stamp.time, cpu, event },
                content,
            }
        })
    }

    /// Files each record under the id that `alias` gives for its event's.
    pub fn rename_events(&self, drained: &mut [u8], alias: impl Fn(u64) -> Option<u64>) {
        let rename = |record: Record| {
            let is_sample = record.kind == record::SAMPLE;
            let place =
                record.offset + if is_sample { 0 } else { record.body.len().checked_sub(8)? };
            Some((place, alias(self.event_id(&record)?)?))
        };
        for (place, id) in
            Vec::from_iter(Framing::new(drained, 0..drained.len()).filter_map(rename))
        {
            drained[place..place + 8].copy_from_slice(&id.to_le_bytes());
        }
    }

    fn event_id(&self, record: &Record) -> Option<u64> {
        match record.kind {
            record::SAMPLE => self.0.id_of_sample(record.body),
            _ => self.0.id_in_trailer(record.body),
        }
    }

    pub fn fields<'a>(&self, sample: &RingRecord<'a>) -> Fields<'a> {
        Fields::parse(&self.0.list[0], &sample.bytes[RECORD_HEADER_SIZE..]).unwrap_or_default()
    }

    /// A sample without the padding that the kernel adds to a short stack, which would otherwise
    /// be most of a sampled recording.
    pub fn without_stack_padding<'a>(&self, sample: &RingRecord<'a>) -> Cow<'a, [u8]> {
        let (bytes, fields) = (sample.bytes, self.fields(sample));
        let (room, kept) = (fields.stack_room, fields.stack.len().next_multiple_of(8));
        if kept == 0 || kept >= room.len() {
            return bytes.into();
        }
        // The word before the room holds its size.
        let start = room.as_ptr().addr() - bytes.as_ptr().addr();
        let (before, after) = (&bytes[..start - 8], &bytes[start + room.len()..]);
        let mut trimmed = [before, &(kept as u64).to_le_bytes(), &room[..kept], after].concat();
        let size = trimmed.len() as u16;
        trimmed[6..RECORD_HEADER_SIZE].copy_from_slice(&size.to_le_bytes());
        trimmed.into()
    }
}

impl From<&Mmap<'_>> for ProcessMapping {
    fn from(map: &Mmap) -> Self {
        Self {
            start: map.address,
            length: map.size,
            file_offset: map.offset,
            device: map.device,
            inode: map.inode,
            protection: map.protection,
            flags: map.flags,
            path: OsStr::from_bytes(map.path).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::format::sample::{CPU, IDENTIFIER, IP, STACK_USER, TID, TIME};
    use crate::recording::write::Synthetic;

    const ID: SampleId = SampleId { pid: 1, tid: 2, time: 3, cpu: 4, event: 5 };

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn parser(more_fields: u64) -> RingParser {
        let fields = IDENTIFIER | IP | TID | TIME | CPU | more_fields;
        RingParser::new(&bytes(&[1, 0, 1, fields, 0, 1 << 18]))
    }

    #[test]
    fn what_the_recorder_writes_is_read_back() {
        let mapping = ProcessMapping {
            start: 0x1000,
            length: 0x2000,
            file_offset: 0x3000,
            device: (8, 1),
            inode: 77,
            protection: 5,
            flags: 2,
            path: "/bin/server".into(),
        };
        let written = [Synthetic(ID).mapping(&mapping, None), Synthetic(ID).truncation(99)];
        let drained = written.concat();
        let read: Vec<_> = parser(0).records(&drained).collect();
        assert_eq!(
            Vec::from_iter(read.iter().map(|record| (record.bytes, record.id))),
            [(&*written[0], ID), (&written[1], ID)]
        );
        assert!(
            matches!(&read[0].content, Some(Sideband::UserMap(map)) if ProcessMapping::from(map) == mapping)
        );
        assert!(matches!(
            read[1].content,
            Some(Sideband::TraceLoss { truncated_at: Some(99), has_holes: false })
        ));
    }

    #[test]
    fn a_short_stack_loses_its_padding_and_nothing_else() {
        let sample = |room: &[u64], used| {
            let size = 8 * room.len() as u64;
            let start =
                [u64::from(record::SAMPLE) | (64 + size) << 48, 5, 0x40, 2 << 32 | 1, 3, 4, size];
            bytes(&[&start, room, &[used]].concat())
        };
        let parser = parser(STACK_USER);
        let trim = |sample: &[u8]| {
            let record = parser.records(sample).next().unwrap();
            assert_eq!(record.id, ID);
            parser.without_stack_padding(&record).into_owned()
        };
        assert_eq!(trim(&sample(&[7, 8, 0, 0], 12)), sample(&[7, 8], 12));
        assert_eq!(trim(&sample(&[7, 8], 16)), sample(&[7, 8], 16));
    }
}
