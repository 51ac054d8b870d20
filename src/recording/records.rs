//! One pass over a perf.data file's records, which sorts them into trace and sideband.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::attr::{Attrs, Stamp};
use super::cursor::Cursor;
use super::format::record;
use super::framing::{Framing, RECORD_HEADER_SIZE, Record};
use super::ring_extents::RingExtents;
use super::sideband::{self, Sideband};

/// Bytes copied out of a ring: an `AUXTRACE` record's, or a sample's.
pub struct Buffer {
    /// Where the bytes are in the file.
    pub bytes: Range<usize>,
    pub ring_offset: u64,
    /// The TSC when the copy was made.
    pub reference: u64,
    pub ring: u32,
    pub tid: u32,
    pub cpu: Option<u32>,
}

#[derive(Default)]
pub struct Records<'a> {
    file: &'a [u8],
    pub trace_info: Option<&'a [u8]>,
    pub buffers: Vec<Buffer>,
    pub extents: RingExtents,
    /// The time and the file offset of each sideband record, in time order. There can be millions,
    /// and these sort several times as fast as the parsed records would.
    sideband: Vec<(u64, usize)>,
    /// The file offset of a record that made no sense. Nothing after it in its run was read.
    pub broken_at: Option<usize>,
    /// Samples need not name their CPU, since their event's id does.
    cpus_by_id: FxHashMap<u64, u32>,
}

impl<'a> Records<'a> {
    pub fn read(file: &'a [u8], runs: &[Range<usize>], attrs: &Attrs) -> Self {
        let mut records = Self { file, ..Self::default() };
        for run in runs {
            let mut framing = Framing::new(file, run.clone());
            for record in framing.by_ref() {
                records.add(attrs, &record);
            }
            records.broken_at = records.broken_at.or(framing.rest.next());
        }
        // A stable sort, because it merges the stretches that each ring wrote in order.
        records.sideband.sort_by_key(|&(time, _)| time);
        records
    }

    /// In time order.
    pub fn sideband(&self, attrs: &Attrs) -> impl Iterator<Item = (Stamp, Sideband<'a>)> {
        self.sideband.iter().filter_map(|&(_, start)| {
            let record = Framing::new(self.file, start..self.file.len()).next()?;
            let (mut stamp, content) = sideband::parse(attrs, &record)?;
            if record.kind == record::SAMPLE && stamp.cpu.is_none() {
                let id = attrs.id_of_sample(record.body);
                stamp.cpu = id.and_then(|id| self.cpus_by_id.get(&id).copied());
            }
            Some((stamp, content))
        })
    }

    /// A record that is malformed, or of an unknown type, is passed over.
    fn add(&mut self, attrs: &Attrs, record: &Record<'a>) -> Option<()> {
        let (mut fields, start) = (Cursor(record.body), record.offset - RECORD_HEADER_SIZE);
        match record.kind {
            record::AUXTRACE_INFO => self.trace_info = Some(record.body),
            record::AUXTRACE => {
                fields.u64()?;
                self.buffers.push(Buffer {
                    bytes: record.payload.clone(),
                    ring_offset: fields.u64()?,
                    reference: fields.u64()?,
                    ring: fields.u32()?,
                    tid: fields.u32()?,
                    cpu: Some(fields.u32()?).filter(|&cpu| cpu != u32::MAX),
                });
            }
            record::ID_INDEX => {
                for mut entry in fields.list(32)?.chunks(32).map(Cursor) {
                    let (id, _ring, cpu) = (entry.u64()?, entry.u64()?, entry.u32()?);
                    self.cpus_by_id.extend((cpu != u32::MAX).then_some((id, cpu)));
                }
            }
            record::SAMPLE => self.sideband.push((attrs.time_of_sample(record.body)?, start)),
            ..record::FIRST_OF_PERFS_OWN => {
                let stamp = attrs.stamp(record.body)?;
                self.sideband.push((stamp.time, start));
                self.extents.has_start |= record.kind == record::ITRACE_START;
                if record.kind == record::AUX {
                    self.extents.add(stamp, fields);
                }
            }
            _ => {}
        }
        Some(())
    }
}
