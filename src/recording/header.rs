//! The frame of a perf.data file: where its attributes, records and features are.

use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::cursor::Cursor;
use super::format::{HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};

const DAMAGED: &str = "its header is damaged or cut short; copy the file again, or record again";

pub struct Header<'a> {
    pub attrs: Attrs,
    /// Where the records are in the file.
    pub data: Range<usize>,
    /// False when the recorder was killed, or the file was cut short afterwards.
    pub is_complete: bool,
    features: Vec<(usize, &'a [u8])>,
}

impl<'a> Header<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, &'static str> {
        if !file.starts_with(MAGIC) {
            return Err(what_else(file));
        }
        match Cursor::at(file, 8).and_then(|mut field| field.u64()) {
            Some(PIPE_HEADER_SIZE) => Err("it is in perf's pipe format, which is not supported; \
                convert it with `perf inject -i - -o perf.data < FILE`"),
            Some(HEADER_SIZE) => Self::parse_sections(file).ok_or(DAMAGED),
            _ => Err(DAMAGED),
        }
    }

    fn parse_sections(file: &'a [u8]) -> Option<Self> {
        let mut fields = Cursor::at(file, 16)?;
        let entry_size = usize::try_from(fields.u64()?).ok().filter(|&size| size > 16)?;
        let attrs = section(file, &mut fields)?.chunks_exact(entry_size).map(|entry| {
            let (attr, ids) = entry.split_at(entry_size - 16);
            Some((Attr::parse(attr)?, section(file, &mut Cursor(ids))?))
        });
        let attrs = Attrs::new(attrs.collect::<Option<_>>()?)?;

        let (start, size) = (fields.u64()?, fields.u64()?);
        let available = Cursor::at(file, start)?.0.len() as u64;
        let is_complete = size != 0 && size <= available;
        let end = start + if is_complete { size } else { available };

        fields.bytes(16)?;
        let bits = fields.bytes(32)?;
        let mut table = Cursor::at(file, end)?;
        let features = (0..256)
            .filter(|bit| bits[bit / 8] >> (bit % 8) & 1 != 0)
            .filter_map(|bit| Some((bit, section(file, &mut table)?)))
            .collect();
        Some(Self { attrs, data: start as usize..end as usize, is_complete, features })
    }

    pub fn feature(&self, bit: usize) -> Option<Cursor<'a>> {
        self.features.iter().find(|(found, _)| *found == bit).map(|(_, bytes)| Cursor(bytes))
    }
}

/// Reads an offset and a size, and gives the bytes that they point to.
fn section<'a>(file: &'a [u8], fields: &mut Cursor) -> Option<&'a [u8]> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Cursor::at(file, offset)?.bytes(size)
}

fn what_else(file: &[u8]) -> &'static str {
    match file {
        [] => "the file is empty; record again",
        [b'2', b'E', b'L', b'I', b'F', ..] => {
            "it was recorded on a big-endian machine, so it holds no Intel PT trace"
        }
        [0x10, 0, 4, b'F', b'x', b'T', ..] => {
            "it is a timeline, not a recording; open it at https://ui.perfetto.dev"
        }
        _ => "it is not a perf.data file; for a file of bare packets, pass --raw and --image",
    }
}
