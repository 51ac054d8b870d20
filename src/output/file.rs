//! An output file that appears whole or not at all, written in numbered parts from any thread.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::staging::Staging;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum Compression {
    None,
    Gzip,
    Zstd,
}

#[derive(Default)]
struct Progress {
    next_part: usize,
    size: u64,
    /// Parts that are ready before their turn.
    early: BTreeMap<usize, Vec<u8>>,
    /// Written buffers, whose pages are already mapped.
    spare: Vec<Vec<u8>>,
    failure: Option<io::Error>,
}

pub struct Output {
    path: PathBuf,
    file: File,
    /// `None` for pipes and devices.
    staging: Option<Staging>,
    compression: Compression,
    progress: Mutex<Progress>,
}

impl Output {
    /// `-` is standard output. A name that ends in `.gz` or `.zst` is compressed.
    pub fn create(path: &Path) -> Result<Self> {
        let (file, staging) = open(path).map_err(Error::writing(path))?;
        let compression = match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz") => Compression::Gzip,
            Some("zst") => Compression::Zstd,
            _ => Compression::None,
        };
        Ok(Self { path: path.to_owned(), file, staging, compression, progress: Mutex::default() })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_compressed(&self) -> bool {
        !matches!(self.compression, Compression::None)
    }

    /// Whether what has been written is still hidden, and can be taken back.
    pub fn is_staged(&self) -> bool {
        self.staging.is_some()
    }

    /// An empty buffer for a part.
    pub fn buffer(&self) -> Vec<u8> {
        self.progress().spare.pop().unwrap_or_default()
    }

    fn recycle(&self, mut buffer: Vec<u8>) {
        buffer.clear();
        self.progress().spare.push(buffer);
    }

    /// Parts are numbered from 0, without holes, and may come in any order. Each is compressed on
    /// its own: both formats allow members to be joined.
    pub fn write(&self, part: usize, bytes: Vec<u8>) {
        if let Err(failure) = self.compress(bytes).and_then(|bytes| self.place(part, bytes)) {
            self.progress().failure.get_or_insert(failure);
        }
    }

    fn compress(&self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut packed = match self.compression {
            Compression::None => return Ok(bytes),
            _ => self.buffer(),
        };
        if matches!(self.compression, Compression::Gzip) {
            let mut encoder =
                flate2::write::GzEncoder::new(&mut packed, flate2::Compression::new(2));
            encoder.write_all(&bytes)?;
            encoder.finish()?;
        } else {
            zstd::stream::copy_encode(bytes.as_slice(), &mut packed, 1)?;
        }
        self.recycle(bytes);
        Ok(packed)
    }

    fn place(&self, part: usize, bytes: Vec<u8>) -> io::Result<()> {
        let mut placed = Vec::new();
        let mut guard = self.progress();
        let progress = &mut *guard;
        progress.early.insert(part, bytes);
        while let Some(bytes) = progress.early.remove(&progress.next_part) {
            if self.staging.is_none() {
                (&self.file).write_all(&bytes)?;
            }
            progress.next_part += 1;
            progress.size += bytes.len() as u64;
            placed.push((progress.size - bytes.len() as u64, bytes));
        }
        drop(guard);
        for (offset, bytes) in placed {
            if self.staging.is_some() {
                self.file.write_all_at(&bytes, offset)?;
            }
            self.recycle(bytes);
        }
        Ok(())
    }

    /// Fails if any write so far has.
    pub fn check(&self) -> Result<()> {
        self.progress()
            .failure
            .take()
            .map_or(Ok(()), |failure| Err(Error::writing(&self.path)(failure)))
    }

    /// Gives the file its name. Dropping it instead leaves nothing behind.
    pub fn commit(self) -> Result<()> {
        self.check()?;
        self.staging
            .map_or(Ok(()), |staging| staging.publish(&self.file))
            .map_err(Error::writing(&self.path))
    }
}

fn open(path: &Path) -> io::Result<(File, Option<Staging>)> {
    if path == Path::new("-") {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    // A symbolic link is written through, not replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    Staging::create(target).map(|(file, staging)| (file, Some(staging)))
}
