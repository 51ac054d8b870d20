//! Brings a recording's records into one mapped file, wherever perf put them.
//!
//! A plain file is mapped as it is. A pipe, compressed records, the files of `--threads` and kept
//! snapshots go through a temporary file that has no name, so memory stays flat and nothing is left behind.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rustc_hash::FxHashSet;

use super::cursor::Cursor;
use super::file_kind::{FileKind, TELLING_BYTES};
use super::format::{entry, record};
use super::framing::{Framing, RECORD_HEADER_SIZE, Record};
use super::header::{Completeness, Header};
use super::mapped::{FileVersion, map_open_file, map_with_version};
use super::snapshots;
use crate::error::{Error, Result};

/// Records may unpack to this many times their size, or to `MIN_UNPACKED_LIMIT` if that is more.
/// Stack dumps, which compress best, stay well below it.
const MAX_RATIO: u64 = 1000;
const MIN_UNPACKED_LIMIT: u64 = 64 << 20;

fn spill_error(source: io::Error) -> Error {
    let remedy = format!("{source}; set TMPDIR to a directory with room for the recording");
    Error::writing(&std::env::temp_dir())(io::Error::other(remedy))
}

/// `-` is standard input. Unless `is_raw`, a stream that no command reads is not read to its end.
/// A stream has no version.
pub(super) fn map_input(path: &Path, is_raw: bool) -> Result<(Mmap, Option<FileVersion>)> {
    let mut stream: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else if fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) {
        Box::new(File::open(path).map_err(Error::reading(path))?)
    } else {
        let (file, version) = map_with_version(path).map_err(Error::reading(path))?;
        return Ok((file, Some(version)));
    };
    let mut start = Vec::new();
    stream.by_ref().take(TELLING_BYTES).read_to_end(&mut start).map_err(Error::reading(path))?;
    let rest = stream.take(if is_raw || FileKind::of(&start).may_be_read() { u64::MAX } else { 0 });
    let spill = || {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut start.chain(rest), &mut file)?;
        map_open_file(&file)
    };
    Ok((spill().map_err(spill_error)?, None))
}

pub(super) struct Gathered {
    /// It starts with the original file.
    pub file: Mmap,
    /// Where the records are.
    pub runs: Vec<Range<usize>>,
    /// Of `data.0`, `data.1` and so on, and of the snapshots.
    pub part_versions: Vec<FileVersion>,
    pub warnings: Vec<String>,
}

pub(super) fn gather(
    file: Mmap,
    records: Range<usize>,
    directory: Option<&Path>,
) -> Result<Gathered> {
    let part = |index| {
        Some(directory?.join(format!("{}.{index}", entry::DATA))).filter(|path| path.exists())
    };
    let parts: Vec<PathBuf> = (0_u32..).map_while(part).collect();
    let snapshots = directory.map(snapshots::list).unwrap_or_default();
    if parts.is_empty()
        && snapshots.is_empty()
        && Framing::new(&file, records.clone()).all(|record| packed(&record).is_none())
    {
        return Ok(Gathered {
            file,
            runs: vec![records],
            part_versions: Vec::new(),
            warnings: Vec::new(),
        });
    }
    let temporary = tempfile::tempfile().map_err(spill_error)?;
    let mut spill = Spill { file: temporary, runs: Vec::new(), warnings: Vec::new() };
    spill.add(&file, records.clone()).map_err(spill_error)?;
    let mut part_versions = Vec::new();
    for path in parts {
        let (part, version) = map_with_version(&path).map_err(Error::reading(&path))?;
        part_versions.push(version);
        spill.add(&part, 0..part.len()).map_err(spill_error)?;
    }
    let mut opened = Vec::new();
    for path in snapshots.iter().map(|snapshot| snapshot.join(entry::DATA)) {
        match map_with_version(&path) {
            Ok((snapshot, version)) => {
                part_versions.push(version);
                opened.push((path, snapshot));
            }
            // The recorder has just replaced it with a worse moment.
            Err(_) if path.parent().is_some_and(|folder| !folder.exists()) => {}
            Err(error) => return Err(Error::reading(&path)(error)),
        }
    }
    if !opened.is_empty() {
        spill.add_snapshots(&file[records], &opened).map_err(spill_error)?;
    }
    let file = map_open_file(&spill.file).map_err(spill_error)?;
    Ok(Gathered { file, runs: spill.runs, part_versions, warnings: spill.warnings })
}

/// The record's piece of its file's one zstd stream.
fn packed<'a>(record: &Record<'a>) -> Option<&'a [u8]> {
    match record.kind {
        record::COMPRESSED => Some(record.body),
        record::COMPRESSED2 => Cursor(record.body).list(1),
        _ => None,
    }
}

struct Spill {
    file: File,
    runs: Vec<Range<usize>>,
    warnings: Vec<String>,
}

impl Spill {
    fn size(&mut self) -> io::Result<usize> {
        Ok(self.file.stream_position()? as usize)
    }

    fn add(&mut self, part: &[u8], records: Range<usize>) -> io::Result<()> {
        let start = self.size()?;
        self.file.write_all(part)?;
        self.runs.push(start + records.start..start + records.end);

        let start = self.size()?;
        let limit = (part.len() as u64).saturating_mul(MAX_RATIO).max(MIN_UNPACKED_LIMIT);
        let pieces = Framing::new(part, records).filter_map(|record| packed(&record));
        let problem = unpack(pieces, limit, &mut self.file)?;
        self.warnings
            .extend(problem.map(|problem| format!("{problem}; decoding what comes before")));
        let end = self.size()?;
        self.runs.push(start..end);
        Ok(())
    }

    /// Each snapshot is a whole recording. What it has in common with the `preamble` or with an
    /// earlier one is the same bytes, and is left out.
    fn add_snapshots(&mut self, preamble: &[u8], snapshots: &[(PathBuf, Mmap)]) -> io::Result<()> {
        let whole = |record: &Record| record.offset - RECORD_HEADER_SIZE..record.payload.end;
        let known = Framing::new(preamble, 0..preamble.len());
        let mut known = FxHashSet::from_iter(known.map(|record| &preamble[whole(&record)]));
        for (path, file) in snapshots {
            let header = Header::parse(file).ok();
            let records = header.as_ref().map_or(0..0, |header| header.data.clone());
            let (start, mut framing) = (self.size()?, Framing::new(file, records));
            let mut output = io::BufWriter::new(&self.file);
            for record in framing.by_ref() {
                let bytes = &file[whole(&record)];
                if record.kind == record::AUXTRACE || known.insert(bytes) {
                    output.write_all(bytes)?;
                }
            }
            output.into_inner().map_err(io::IntoInnerError::into_error)?;
            let end = self.size()?;
            self.runs.push(start..end);
            let is_whole = header.is_some_and(|header| header.completeness == Completeness::Whole);
            if !is_whole || !framing.rest.is_empty() {
                let path = path.display();
                self.warnings.push(format!("{path} is damaged or cut short; copy it again"));
            }
        }
        Ok(())
    }
}

/// Says why it stopped early, if it did.
fn unpack<'a>(
    pieces: impl Iterator<Item = &'a [u8]>,
    limit: u64,
    file: &mut File,
) -> io::Result<Option<String>> {
    use zstd::stream::raw::{Decoder, Operation};
    let (mut decoder, mut buffer, mut size) = (Decoder::new()?, vec![0; 1 << 18], 0);
    for mut piece in pieces {
        loop {
            let Ok(status) = decoder.run_on_buffers(piece, &mut buffer) else {
                return Ok(Some("the compressed records are damaged".into()));
            };
            file.write_all(&buffer[..status.bytes_written])?;
            size += status.bytes_written as u64;
            if size > limit {
                return Ok(Some(format!(
                    "the records unpack to over {MAX_RATIO} times their size, which is the limit"
                )));
            }
            piece = &piece[status.bytes_read..];
            if piece.is_empty() && status.bytes_written < buffer.len() {
                break;
            }
        }
    }
    Ok(None)
}
