//! The perf.data file itself.
//!
//! The header is updated after each write, so at every moment it describes whole records only. A
//! full disk or a killed recorder therefore leaves a valid file. The last step sets one feature
//! bit, which needs no space on the disk, and readers take a file without it for unfinished.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::fcntl::{FallocateFlags, fallocate};

use super::encoder::Encoder;
use super::features::{self, EventDescription, Host, ImageIdentity};
use super::tracing_data;
use crate::recording::format::{
    HEADER_SIZE, MAGIC, TYPE_TRACEPOINT, TYPE_UNDESCRIBED_TRACEPOINT, feature, record,
};
use crate::recording::framing::Framing;

const DATA_SIZE_FIELD: u64 = 48;
const FEATURE_BITS_FIELD: u64 = 72;
const FINISHED: u64 = feature::RECORDER_BEFORE_THE_END | 1 << feature::AUXTRACE;
const SECTION_SIZE: u64 = 16;
const FLUSH_THRESHOLD: usize = 256 << 10;

pub(crate) struct TraceHeader {
    pub stream: u32,
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
    /// Of the first byte, within the stream.
    pub offset: u64,
    /// The TSC when the bytes were copied. It supplies the top bits that TSC packets lack.
    pub tsc: u64,
}

/// What every data file of one recording has.
pub(crate) struct Preamble {
    pub events: Vec<EventDescription>,
    /// They describe the trace and place the kernel.
    pub records: Vec<u8>,
    pub host: Host,
}

pub(crate) struct DataFile {
    file: File,
    preamble: Arc<Preamble>,
    /// The offset and the size of the tracepoints' formats, and the offsets of their attrs.
    formats: Option<[u64; 2]>,
    tracepoint_attrs: Vec<u64>,
    data_start: u64,
    /// The end of the data that the header describes.
    data_end: u64,
    unwritten: Vec<u8>,
    trace_offsets: Vec<u64>,
}

impl DataFile {
    pub fn create(file: File, preamble: Arc<Preamble>) -> io::Result<Self> {
        let events = &preamble.events;
        let tracepoints = Vec::from_iter(events.iter().flat_map(|event| &event.tracepoint));
        // The formats come first, so that a file that is never finished has them too.
        let mut ids = Encoder(tracing_data::section(&tracepoints).unwrap_or_default());
        let formats = (!ids.0.is_empty()).then_some([HEADER_SIZE, ids.0.len() as u64]);
        let (mut attrs, mut tracepoint_attrs) = (Encoder::default(), Vec::new());
        for event in events {
            let section = [HEADER_SIZE + ids.0.len() as u64, 8 * event.ids.len() as u64];
            let mut attr = event.attr.clone();
            if event.tracepoint.is_some() {
                attr[..4].copy_from_slice(&TYPE_UNDESCRIBED_TRACEPOINT.to_le_bytes());
                tracepoint_attrs.push(attrs.0.len() as u64);
            }
            attrs = attrs.bytes(&attr).u64s(section);
            ids = ids.u64s(event.ids.iter().copied());
        }
        let attrs_start = HEADER_SIZE + ids.0.len() as u64;
        let attrs_size = attrs.0.len() as u64;
        let data_start = attrs_start + attrs_size;
        let start = Encoder::default()
            .bytes(MAGIC)
            .u64s([HEADER_SIZE, attrs_size / events.len().max(1) as u64])
            .u64s([attrs_start, attrs_size, data_start, 0])
            .u64s(formats.into_iter().flatten())
            .align(HEADER_SIZE as usize)
            .bytes(&ids.0)
            .bytes(&attrs.0);
        file.write_all_at(&start.0, 0)?;
        Ok(Self {
            file,
            unwritten: preamble.records.clone(),
            preamble,
            formats,
            tracepoint_attrs: tracepoint_attrs.iter().map(|offset| attrs_start + offset).collect(),
            data_start,
            data_end: data_start,
            trace_offsets: Vec::new(),
        })
    }

    pub fn size(&self) -> u64 {
        self.data_end + self.unwritten.len() as u64
    }

    /// For [`reserve_room`] on another thread.
    pub fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Adds whole records. They reach the disk with the next trace at the latest.
    pub fn append(&mut self, records: &[u8]) -> io::Result<()> {
        self.unwritten.extend_from_slice(records);
        if self.unwritten.len() >= FLUSH_THRESHOLD {
            self.flush()?;
        }
        Ok(())
    }

    /// Adds trace that ends between two packets, since it is padded with PAD packets.
    pub fn append_trace(&mut self, header: &TraceHeader, trace: &[u8]) -> io::Result<()> {
        self.flush()?;
        let padded_size = trace.len().next_multiple_of(8);
        let record = Encoder::record(record::AUXTRACE, 0)
            .u64s([padded_size as u64, header.offset, header.tsc])
            .u32(header.stream)
            .u32(header.tid.unwrap_or(u32::MAX))
            .u32(header.cpu.unwrap_or(u32::MAX))
            .u32(0)
            .end_record();
        let offset = self.data_end;
        self.commit(&[&record, trace, &[0; 8][..padded_size - trace.len()]])?;
        self.trace_offsets.push(offset);
        Ok(())
    }

    /// Writes in pieces, so that a disk that fills keeps the start of however large a batch.
    pub fn flush(&mut self) -> io::Result<()> {
        let records = std::mem::take(&mut self.unwritten);
        let mut rest = &records[..];
        while !rest.is_empty() {
            let mut ends = Framing::new(rest, 0..rest.len()).map(|record| record.payload.end);
            let size = ends.find(|&end| end >= FLUSH_THRESHOLD).unwrap_or(rest.len());
            self.commit(&[&rest[..size]])?;
            rest = &rest[size..];
        }
        Ok(())
    }

    fn commit(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let end = self.write_after_data(parts)?;
        let size = end - self.data_start;
        self.file.write_all_at(&size.to_le_bytes(), DATA_SIZE_FIELD)?;
        self.data_end = end;
        Ok(())
    }

    /// Writes all of `parts` or none, and returns where they end.
    fn write_after_data(&self, parts: &[&[u8]]) -> io::Result<u64> {
        let mut position = self.data_end;
        for part in parts {
            if let Err(error) = self.file.write_all_at(part, position) {
                // Frees the space for the features. The header hides the torn part in any case.
                let _ = self.file.set_len(self.data_end);
                return Err(error);
            }
            position += part.len() as u64;
        }
        Ok(position)
    }

    /// Ends a file that has only its preamble. A data section of size 0 would mean an unfinished file.
    pub fn close_empty(&mut self) -> io::Result<()> {
        const FINISHED_ROUND: u32 = 68;
        self.append(&Encoder::record(FINISHED_ROUND, 0).end_record())?;
        self.write_features(&[])
    }

    /// Ends the data. Nothing may be appended afterwards.
    pub fn write_features(&mut self, images: &[ImageIdentity]) -> io::Result<()> {
        self.flush()?;
        let Preamble { events, host, .. } = &*self.preamble;
        let sections = features::sections(host, images, events, &self.trace_offsets);
        let mut table = Encoder::default().u64s(self.formats.into_iter().flatten());
        let mut contents = Vec::new();
        let contents_start =
            self.data_end + table.0.len() as u64 + SECTION_SIZE * sections.len() as u64;
        let bits = sections.iter().fold(0, |bits, (feature, _)| bits | 1 << feature);
        debug_assert_eq!(FINISHED, bits);
        for (_, content) in sections {
            table = table.u64s([contents_start + contents.len() as u64, content.len() as u64]);
            contents.extend(content);
        }
        self.write_after_data(&[&table.0, &contents])?;
        self.write_feature_bits(feature::RECORDER_BEFORE_THE_END)?;
        let describe = |&attr| self.file.write_all_at(&TYPE_TRACEPOINT.to_le_bytes(), attr);
        self.tracepoint_attrs.iter().try_for_each(describe)
    }

    fn write_feature_bits(&self, bits: u64) -> io::Result<()> {
        let bits = bits | u64::from(self.formats.is_some()) << feature::TRACING_DATA;
        self.file.write_all_at(&bits.to_le_bytes(), FEATURE_BITS_FIELD)
    }

    /// Says that the whole recording is on disk. The trace's index is the last section, so that
    /// the others are found with or without its bit.
    pub fn mark_finished(self) -> io::Result<File> {
        // This gives back the room that was reserved.
        self.file.set_len(self.file.metadata()?.len())?;
        self.write_feature_bits(FINISHED)?;
        Ok(self.file)
    }
}

/// Allocates a file's first `size` bytes, without making it longer.
pub(crate) fn reserve_room(file: &File, size: u64) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, size as i64)?)
}
