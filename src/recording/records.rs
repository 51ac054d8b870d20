//! One pass over a perf.data file's records, which sorts them into trace and sideband.

use std::ops::Range;

use super::attr::Stamp;
use super::cursor::Cursor;
use super::format::record;
use super::header::Header;
use super::sideband::{self, Sideband};

/// One `AUXTRACE` record: bytes copied out of a ring.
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
    pub trace_info: Option<&'a [u8]>,
    pub buffers: Vec<Buffer>,
    /// In time order.
    pub sideband: Vec<(Stamp, Sideband<'a>)>,
    pub is_compressed: bool,
    /// The file offset of a record that made no sense. Nothing after it was read.
    pub broken_at: Option<usize>,
}

impl<'a> Records<'a> {
    pub fn read(file: &'a [u8], header: &Header) -> Self {
        let mut records = Self::default();
        let mut rest = Cursor(&file[header.data.clone()]);
        while !rest.0.is_empty() {
            let offset = header.data.end - rest.0.len();
            if records.read_one(header, &mut rest).is_none() {
                records.broken_at = Some(offset);
                break;
            }
        }
        records.sideband.sort_by_key(|(stamp, _)| stamp.time);
        records
    }

    fn read_one(&mut self, header: &Header, rest: &mut Cursor<'a>) -> Option<()> {
        let (kind, flags, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
        let body = rest.bytes(size.checked_sub(8)?.into())?;
        match kind {
            record::AUXTRACE_INFO => self.trace_info = Some(body),
            record::COMPRESSED | record::COMPRESSED2 => self.is_compressed = true,
            record::AUXTRACE => {
                let mut fields = Cursor(body);
                // A file that was cut short keeps what it has of its last buffer.
                let size = fields.u64()?.min(rest.0.len() as u64);
                let start = header.data.end - rest.0.len();
                self.buffers.push(Buffer {
                    bytes: start..start + rest.bytes(size)?.len(),
                    ring_offset: fields.u64()?,
                    reference: fields.u64()?,
                    ring: fields.u32()?,
                    tid: fields.u32()?,
                    cpu: Some(fields.u32()?).filter(|&cpu| cpu != u32::MAX),
                });
            }
            _ => self.sideband.extend(sideband::parse(&header.attrs, kind, flags, body)),
        }
        Some(())
    }
}
