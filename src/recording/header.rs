//! The frame of a perf.data file: where its attributes, records and features are.

use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::cursor::Cursor;
use super::format::{HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE, feature, record};
use super::framing::Framing;

const DAMAGED: &str = "its header is damaged or cut short; copy the file again, or record again";
/// Before there were features.
const OLD_HEADER_SIZE: u64 = 72;

pub struct Header {
    /// At least one.
    pub attrs: Attrs,
    /// Where the records are in the file.
    pub data: Range<usize>,
    /// False when the recorder was killed, or the file was cut short afterwards.
    pub is_complete: bool,
    /// A pipe gives some features in several pieces.
    features: Vec<(usize, Range<usize>)>,
}

impl Header {
    pub fn parse(file: &[u8]) -> Result<Self, &'static str> {
        if !file.starts_with(MAGIC) {
            return Err(what_else(file));
        }
        let header = match Cursor::at(file, 8).and_then(|mut field| field.u64()) {
            Some(PIPE_HEADER_SIZE) => Some(Self::parse_pipe(file)),
            Some(size @ (OLD_HEADER_SIZE | HEADER_SIZE)) => Self::parse_sections(file, size),
            _ => None,
        };
        header.filter(|header| !header.attrs.list.is_empty()).ok_or(DAMAGED)
    }

    fn parse_sections(file: &[u8], header_size: u64) -> Option<Self> {
        let mut fields = Cursor::at(file, 16)?;
        let entry_size = usize::try_from(fields.u64()?).ok().filter(|&size| size > 16)?;
        let mut attrs = Attrs::default();
        for entry in file[section(file, &mut fields)?].chunks_exact(entry_size) {
            let (attr, ids) = entry.split_at(entry_size - 16);
            attrs.add(Attr::parse(attr)?, &file[section(file, &mut Cursor(ids))?]);
        }

        let (start, size) = (fields.u64()?, fields.u64()?);
        let available = Cursor::at(file, start)?.0.len() as u64;
        let mut is_complete = size != 0 && size <= available;
        let end = start + if is_complete { size } else { available };

        fields.bytes(16)?;
        let bits = fields.bytes(header_size - OLD_HEADER_SIZE)?;
        let (mut table, mut features) = (Cursor::at(file, end)?, Vec::new());
        for bit in (0..8 * bits.len()).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 != 0) {
            let place = section(file, &mut table);
            is_complete &= place.is_some();
            features.extend(place.map(|place| (bit, place)));
        }
        Some(Self { attrs, data: start as usize..end as usize, is_complete, features })
    }

    /// A pipe cannot seek, so perf sends as records what a file has in its header.
    fn parse_pipe(file: &[u8]) -> Self {
        let data = PIPE_HEADER_SIZE as usize..file.len();
        let (mut attrs, mut features) = (Attrs::default(), Vec::new());
        for found in Framing::new(file, data.clone()) {
            let (start, end) = (found.offset, found.offset + found.body.len());
            match found.kind {
                record::HEADER_ATTR => {
                    let size = Cursor::at(found.body, 4).and_then(|mut field| field.u32());
                    if let Some((attr, ids)) =
                        size.and_then(|size| found.body.split_at_checked(size as usize))
                        && let Some(attr) = Attr::parse(attr)
                    {
                        attrs.add(attr, ids);
                    }
                }
                record::HEADER_FEATURE => {
                    features
                        .extend(Cursor(found.body).u64().map(|bit| (bit as usize, start + 8..end)));
                }
                record::HEADER_BUILD_ID => features.push((feature::BUILD_ID, start - 8..end)),
                _ => {}
            }
        }
        Self { attrs, data, is_complete: true, features }
    }

    pub fn feature<'a>(&self, file: &'a [u8], bit: usize) -> impl Iterator<Item = Cursor<'a>> {
        let pieces = self.features.iter().filter(move |(found, _)| *found == bit);
        pieces.map(|(_, place)| Cursor(&file[place.clone()]))
    }
}

/// Reads an offset and a size that must lie within the file.
fn section(file: &[u8], fields: &mut Cursor) -> Option<Range<usize>> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Cursor::at(file, offset)?.bytes(size)?;
    Some(offset as usize..(offset + size) as usize)
}

fn what_else(file: &[u8]) -> &'static str {
    match file {
        [] => "it is empty; record again",
        [b'2', b'E', b'L', b'I', b'F', ..] => {
            "it was recorded on a big-endian machine, and only x86 recordings can be read; use `perf report`"
        }
        [b'P', b'E', b'R', b'F', b'F', b'I', b'L', b'E', ..] => {
            "it is in the format that perf wrote until 2012; record again"
        }
        [0x10, 0, 4, b'F', b'x', b'T', ..] => {
            "it is a timeline (FXT), not a recording; open it with `ptrace-rs view`"
        }
        [0x1f, 0x8b, ..] => {
            "it is compressed with gzip; pipe it in with `gzip -dc FILE | ptrace-rs decode -`"
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "it is compressed with zstd; pipe it in with `zstd -dc FILE | ptrace-rs decode -`"
        }
        [0xfd, b'7', b'z', ..] => "it is compressed with xz; unpack it first",
        [0x7f, b'E', b'L', b'F', ..] => {
            "it is a program (ELF), not a recording; make one with `ptrace-rs record -- PROGRAM`"
        }
        [b'{', ..] => "it is JSON, not a recording; only `ptrace-rs diff` reads reports",
        _ => "it is not a perf.data file; for a file of bare packets, pass --raw and --image",
    }
}
