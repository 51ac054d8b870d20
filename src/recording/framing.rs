//! Cuts a run of records apart.

use std::ops::Range;

use super::cursor::Cursor;
use super::format::record;

/// A record's type, flags and size.
pub const RECORD_HEADER_SIZE: usize = 8;

pub struct Record<'a> {
    pub kind: u32,
    pub flags: u16,
    pub body: &'a [u8],
    /// Where the body is in the file.
    pub offset: usize,
    /// What follows the record and is not counted in its size, as far as the file has it.
    pub payload: Range<usize>,
}

/// Ends at the first record that makes no sense.
pub struct Framing<'a> {
    file: &'a [u8],
    /// Not empty at the end, if the records broke off.
    pub rest: Range<usize>,
}

impl<'a> Framing<'a> {
    pub fn new(file: &'a [u8], records: Range<usize>) -> Self {
        Self { file, rest: records }
    }
}

impl<'a> Iterator for Framing<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let mut rest = Cursor(&self.file[self.rest.clone()]);
        let (kind, flags, size) = (rest.u32()?, rest.u16()?, rest.u16()?);
        let body = rest.bytes(u64::from(size).checked_sub(RECORD_HEADER_SIZE as u64)?)?;
        let payload_size = match kind {
            record::AUXTRACE => Cursor(body).u64()?,
            record::HEADER_TRACING_DATA => Cursor(body).u32()?.into(),
            _ => 0,
        };
        let offset = self.rest.start + RECORD_HEADER_SIZE;
        let start = offset + body.len();
        self.rest.start = start + payload_size.min(rest.0.len() as u64) as usize;
        Some(Record { kind, flags, body, offset, payload: start..self.rest.start })
    }
}
