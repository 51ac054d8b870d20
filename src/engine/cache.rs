//! Keeps the indexes of large recordings, and other results of a whole pass, in the user's cache folder.
//!
//! An entry that is missing, stale or damaged is made again, and one that cannot be written is
//! not kept. So the cache changes how long an answer takes, and nothing else.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decoder::Decoder;
use crate::image::{ImageId, Images};
use crate::stack::Cut;

/// Fewer are decoded about as fast as an index is read.
const MIN_CHUNKS: usize = 24;
/// Beyond this, the oldest entries go.
const MAX_FOLDER_BYTES: u64 = 256 << 20;

/// The fingerprint of each image whose code or symbols went into an index.
type CodeFound = Vec<(ImageId, u64)>;

pub struct CacheEntry<'a> {
    path: PathBuf,
    /// It is stored too, so that a file under the wrong name is not believed.
    key: u64,
    images: &'a Images,
}

impl<'a> CacheEntry<'a> {
    /// `None` if there is no cache folder, or the recording cannot be told from others.
    /// `needed` is by thread, and says whose trace the index covers.
    pub fn of(decoder: &Decoder<'a>, needed: &[bool]) -> Option<Self> {
        Self::named(decoder, "index", needed)
    }

    /// For another `kind` of result, which depends on the whole selection.
    pub fn of_result(decoder: &Decoder<'a>, kind: &str) -> Option<Self> {
        let Cut { times, threads, cpus } = decoder.selection.cut();
        Self::named(decoder, kind, (times, threads, cpus))
    }

    fn named(decoder: &Decoder<'a>, kind: &str, selection: impl Hash) -> Option<Self> {
        let program = std::env::current_exe().and_then(fs::metadata).ok()?;
        let mut hasher = DefaultHasher::new();
        (env!("PTRACE_RS_VERSION"), program.len(), program.modified().ok()?).hash(&mut hasher);
        decoder.recording.capture.fingerprint()?.hash(&mut hasher);
        (decoder.chunk_size, decoder.detail.plumbing, decoder.detail.inlines).hash(&mut hasher);
        (kind, selection).hash(&mut hasher);
        let key = hasher.finish();
        let path = folder()?.join(format!("{key:016x}.{kind}"));
        Some(Self { path, key, images: &decoder.recording.images })
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        // Under sudo the folder may be another user's, whose files must not steer the decoder.
        let is_ours =
            |file: &fs::Metadata| file.is_file() && file.uid() == nix::unistd::geteuid().as_raw();
        fs::metadata(&self.path).ok().filter(is_ours)?;
        let bytes = zstd::decode_all(fs::File::open(&self.path).ok()?).ok()?;
        let ((key, code), value) = postcard::take_from_bytes::<(u64, CodeFound)>(&bytes).ok()?;
        let is_current = |&(image, then): &(ImageId, u64)| self.images.fingerprint(image) == then;
        (key == self.key && code.iter().all(is_current))
            .then(|| postcard::from_bytes(value).ok())?
    }

    /// `chunks` is how many it took to work the value out.
    pub fn store(&self, value: &impl Serialize, chunks: usize) {
        if chunks >= MIN_CHUNKS {
            drop(self.write(value));
        }
    }

    fn write(&self, value: &impl Serialize) -> io::Result<()> {
        let folder = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let used = self.images.used().into_iter();
        let code: CodeFound = used.map(|image| (image, self.images.fingerprint(image))).collect();
        let bytes = postcard::to_stdvec(&((self.key, code), value)).map_err(io::Error::other)?;
        let mut encoder = zstd::Encoder::new(tempfile::NamedTempFile::new_in(folder)?, 1)?;
        encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
        encoder.include_checksum(true)?;
        encoder.write_all(&bytes)?;
        encoder.finish()?.persist(&self.path)?;
        evict(folder)
    }
}

fn folder() -> Option<PathBuf> {
    let absolute =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(caches.join("ptrace-rs/index"))
}

fn evict(folder: &Path) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut files =
        Vec::from_iter(entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))));
    files.sort_by_key(|(file, _)| std::cmp::Reverse(file.modified().ok()));
    let mut bytes = 0;
    for (file, path) in files.into_iter().skip(1) {
        // Small entries count for more than their size, which bounds their number too.
        bytes += file.len().max(1 << 20);
        if bytes > MAX_FOLDER_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
