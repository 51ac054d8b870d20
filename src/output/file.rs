//! An output file that appears whole or not at all, and that several threads can write.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::destination::Destination;
use super::parallel_writes::ParallelWrites;
use super::staging::Staging;
use crate::error::{Error, Result};
use crate::parallel::Turn;

#[derive(Clone, Copy)]
enum Compression {
    None,
    Gzip,
    Zstd,
}

pub struct Output {
    path: PathBuf,
    file: File,
    /// `None` for pipes and devices.
    staging: Option<Staging>,
    compression: Compression,
    size: AtomicU64,
    writes: ParallelWrites,
}

impl Output {
    /// `-` is standard output. A name that ends in `.gz` or `.zst` is compressed.
    pub fn create(path: &Path) -> Result<Self> {
        let (file, staging) = Destination::of(path).open().map_err(Error::writing(path))?;
        let compression = match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz") => Compression::Gzip,
            Some("zst") => Compression::Zstd,
            _ => Compression::None,
        };
        let (size, writes) = Default::default();
        Ok(Self { path: path.to_owned(), file, staging, compression, size, writes })
    }

    pub fn is_compressed(&self) -> bool {
        !matches!(self.compression, Compression::None)
    }

    /// Whether what has been written is still hidden, and can be taken back.
    pub fn is_staged(&self) -> bool {
        self.staging.is_some()
    }

    /// Takes back what has been written. Only a staged output can have anything to take back.
    pub fn rewind(&mut self) -> Result<()> {
        self.writes = ParallelWrites::default();
        match std::mem::take(self.size.get_mut()) {
            0 => Ok(()),
            _ => self.file.set_len(0).map_err(Error::writing(&self.path)),
        }
    }

    /// Says that about this many bytes are going to be appended, by several threads.
    pub fn expect(&self, bytes: u64) {
        if self.is_staged() && matches!(self.compression, Compression::None) {
            self.writes.expect(&self.file, self.size.load(Ordering::Relaxed) + bytes);
        }
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.append_in_turn(&Turn::default(), bytes)
    }

    /// Appends after what the turns before this one append. Each part is compressed on its own,
    /// which both formats allow, so only a pipe's writers wait for each other for long.
    pub fn append_in_turn(&self, turn: &Turn, bytes: &[u8]) -> Result<()> {
        let append = || {
            let bytes = self.compress(bytes)?;
            if self.staging.is_none() {
                return turn.take(|| (&self.file).write_all(&bytes));
            }
            let offset = turn.take(|| self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed));
            self.writes.write_at(&self.file, &bytes, offset)
        };
        append().map_err(Error::writing(&self.path))
    }

    fn compress<'a>(&self, bytes: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        Ok(match self.compression {
            Compression::None => bytes.into(),
            Compression::Zstd => zstd::encode_all(bytes, 1)?.into(),
            Compression::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(2));
                encoder.write_all(bytes)?;
                encoder.finish()?.into()
            }
        })
    }

    /// Gives the file its name. Dropping it instead leaves nothing behind.
    pub fn commit(self) -> Result<()> {
        let publish = |staging: Staging| {
            self.writes.finish(&self.file, self.size.load(Ordering::Relaxed))?;
            staging.publish(&self.file)
        };
        self.staging.map_or(Ok(()), publish).map_err(Error::writing(&self.path))
    }
}
