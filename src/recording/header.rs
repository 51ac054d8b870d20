//! The frame of a perf.data file: where its attributes, records and features are.

use std::ops::Range;

use super::attr::{Attr, Attrs};
use super::cursor::Cursor;
use super::format::{HEADER_SIZE, PIPE_HEADER_SIZE, feature, record};
use super::framing::{Framing, RECORD_HEADER_SIZE, Record};

const DAMAGED: &str = "its header is damaged or cut short; copy the file again, or record again";
/// Before there were features.
const OLD_HEADER_SIZE: u64 = 72;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// The recorder never got to its last step.
    Unfinished,
    /// The file ends before something that it describes.
    CutShort,
}

pub struct Header {
    /// At least one.
    pub attrs: Attrs,
    /// Where the records are in the file.
    pub data: Range<usize>,
    pub completeness: Completeness,
    /// A pipe gives some features in several pieces.
    features: Vec<(usize, Range<usize>)>,
}

impl Header {
    pub fn parse(file: &[u8]) -> Result<Self, &'static str> {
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

        // perf no longer uses this section. `record` has the formats there from the start.
        let early_formats = section(file, &mut Cursor(fields.bytes(16)?));
        let bits = fields.bytes(header_size - OLD_HEADER_SIZE)?;
        let (mut table, mut features) = (Cursor::at(file, end)?, Vec::new());
        features.extend(early_formats.map(|place| (feature::TRACING_DATA, place)));
        for bit in (0..8 * bits.len()).filter(|bit| bits[bit / 8] >> (bit % 8) & 1 != 0) {
            let place = section(file, &mut table);
            is_complete &= place.is_some();
            features.extend(place.map(|place| (bit, place)));
        }
        // perf writes the data's size last. `record` keeps that up to date, and its last step is a
        // feature bit. Its dummy event tells it from programs that never write features.
        let has_dummy = attrs.list.iter().any(Attr::is_dummy);
        let usual_bits = Cursor(bits).u64().map(|bits| bits & !(1 << feature::TRACING_DATA));
        let is_ours_unfinished =
            has_dummy && matches!(usual_bits, Some(0 | feature::RECORDER_BEFORE_THE_END));
        let completeness = if size == 0 || (is_complete && is_ours_unfinished) {
            Completeness::Unfinished
        } else if is_complete {
            Completeness::Whole
        } else {
            Completeness::CutShort
        };
        Some(Self { attrs, data: start as usize..end as usize, completeness, features })
    }

    /// A pipe cannot seek, so perf sends as records what a file has in its header.
    fn parse_pipe(file: &[u8]) -> Self {
        let data = PIPE_HEADER_SIZE as usize..file.len();
        let (mut attrs, mut features) = (Attrs::default(), Vec::new());
        let (mut framing, mut last) = (Framing::new(file, data.clone()), None);
        for found in framing.by_ref() {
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
                record::HEADER_TRACING_DATA => {
                    features.push((feature::TRACING_DATA, found.payload.clone()))
                }
                record::HEADER_BUILD_ID => features.push((feature::BUILD_ID, start - 8..end)),
                _ => {}
            }
            last = Some(found);
        }
        // A pipe has no mark at its end, so a cut between two records cannot be seen.
        let is_cut = breaks_off(last.as_ref(), Cursor(&file[framing.rest]));
        let completeness = if is_cut { Completeness::CutShort } else { Completeness::Whole };
        Self { attrs, data, completeness, features }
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

/// Whether the records end inside one, as opposed to at their last byte or at damage.
fn breaks_off(last: Option<&Record>, mut rest: Cursor) -> bool {
    if rest.0.is_empty() {
        let trace = last.filter(|last| last.kind == record::AUXTRACE);
        return trace
            .is_some_and(|trace| Cursor(trace.body).u64() > Some(trace.payload.len() as u64));
    }
    let (available, _kind_and_flags) = (rest.0.len(), rest.bytes(6));
    available < RECORD_HEADER_SIZE || rest.u16().is_some_and(|size| usize::from(size) > available)
}
