//! A flight recorder's snapshots: each a recording of its own, of which only the worst are kept.
//!
//! A snapshot is built under a hidden name and renamed when it is whole, and only then is another
//! deleted for it. Its data goes into a file whose room was reserved beforehand. Only if it outgrows
//! that, and `--max-disk` has no more, are milder ones deleted first.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::budget::{BLOCK, Budget, Charge, PER_FILE, disk_usage};
use super::hook::Hook;
use super::kept::{Kept, Rank};
use super::one_file::write_batch;
use super::placement::{Place, Placement};
use super::pool::Pool;
use super::worker::{Report, Reporter};
use crate::record::batch::Batch;
use crate::record::code::Image;
use crate::record::notice::{Fate, Holdings, Notice};
use crate::record::wall_clock::save_clocks;
use crate::recording::format::entry;
use crate::recording::snapshots::folder_name;
use crate::recording::write::{DataFile, ImageStore, Preamble, reserve_room};

const RESERVE: &str = ".reserve";
const POOL: &str = ".code";
/// Allows for a snapshot's features and small files.
const PER_SNAPSHOT: u64 = 32 * BLOCK;

/// Where the snapshot with this number is built.
pub(super) fn staging(recording: &Path, number: u32) -> ImageStore {
    ImageStore(recording.join(entry::SNAPSHOTS).join(format!(".new-{number}")))
}

pub(super) struct Archive {
    recording: PathBuf,
    /// The folder of the snapshots.
    folder: ImageStore,
    preamble: Arc<Preamble>,
    keep: usize,
    budget: Budget,
    pool: Pool,
    /// The lowest rank first.
    kept: Vec<Arc<Kept>>,
    reserve: Option<(File, Charge)>,
    /// How large the next snapshot is expected to be.
    reserve_size: u64,
    has_warned_of_reserve: bool,
    pub hook: Option<Hook>,
    reporter: Reporter,
}

impl Archive {
    pub fn new(
        recording: PathBuf,
        preamble: Arc<Preamble>,
        (keep, reserve_size): (Option<u32>, u64),
        budget: Budget,
        reporter: Reporter,
    ) -> Self {
        let folder = ImageStore(recording.join(entry::SNAPSHOTS));
        Self {
            pool: Pool::new(folder.0.join(POOL), budget.clone()),
            recording,
            folder,
            preamble,
            keep: keep.map_or(usize::MAX, |keep| keep as usize),
            budget,
            kept: Vec::new(),
            reserve: None,
            reserve_size,
            has_warned_of_reserve: false,
            hook: None,
            reporter,
        }
    }

    /// Makes the folders in a recording that is not published yet, and tries a hard link there.
    pub fn lay_out(recording: &ImageStore) -> io::Result<()> {
        let trial = recording.prepare(Path::new(entry::SNAPSHOTS).join(POOL).join("trial"))?;
        fs::hard_link(recording.0.join(entry::VERSION), &trial)?;
        fs::remove_file(trial)
    }

    pub fn start(&mut self) {
        ImageStore(self.recording.clone()).remove_discarded();
        self.reserve();
    }

    /// Copies code before a snapshot needs it, if there is room. Otherwise it is tried again then.
    pub fn add_code(&mut self, image: &Arc<Image>) {
        self.pool.forget_unused();
        let _ = self.pool.add(image, self.reserve_size);
    }

    pub fn save(&mut self, rank: Rank, batch: Batch, code: Vec<Arc<Image>>) -> Fate {
        let staging = staging(&self.recording, rank.number);
        let is_outranked = self.kept.len() >= self.keep && self.kept[0].rank > rank;
        let built = if is_outranked { Ok(None) } else { self.build(rank, &batch, code, &staging) };
        drop(batch);
        let _ = fs::remove_dir_all(&staging.0);
        let built = built.map(|kept| {
            if let Some(kept) = kept {
                let place = self.kept.partition_point(|other| other.rank < rank);
                self.kept.insert(place, Arc::new(kept));
            }
        });
        let excess = self.kept.len().saturating_sub(self.keep);
        self.kept.drain(..excess).for_each(Kept::evict);
        self.reserve();
        self.reporter.send(Report::Holds(self.holdings()));
        // The room for the next one may have been made at the cost of this one.
        match built.map(|()| self.kept.iter().find(|kept| kept.rank == rank)) {
            Ok(Some(kept)) => {
                self.hook.iter().for_each(|hook| hook.offer(kept));
                Fate::Kept(kept.path.clone())
            }
            Ok(None) => Fate::Outranked,
            Err(error) => Fate::Lost(error),
        }
    }

    fn holdings(&self) -> Holdings {
        let lowest = self.kept.first().filter(|_| self.kept.len() >= self.keep);
        Holdings {
            snapshots: self.kept.len(),
            trace_bytes: self.kept.iter().map(|kept| kept.trace_bytes).sum(),
            samples: self.kept.iter().map(|kept| kept.samples).sum(),
            span_to_beat: lowest.and_then(|kept| kept.rank.span),
        }
    }

    /// Evicts some of the lowest `count` snapshots until `size` fits in the budget. If it would not
    /// even then, it evicts none and returns false.
    fn make_room(&mut self, size: u64, count: usize) -> bool {
        self.pool.forget_unused();
        let evictable: u64 = self.kept[..count].iter().map(|kept| kept.charge.size).sum();
        if self.budget.left().saturating_add(evictable) < size {
            return false;
        }
        for _ in 0..count {
            if self.budget.left() < size {
                self.kept.remove(0).evict();
                self.pool.forget_unused();
            }
        }
        self.budget.left() >= size
    }

    /// `None` if `--max-disk` is used up by snapshots that outrank it.
    fn build(
        &mut self,
        rank: Rank,
        batch: &Batch,
        code: Vec<Arc<Image>>,
        staging: &ImageStore,
    ) -> io::Result<Option<Kept>> {
        let _jit_code = self.budget.charge_anyway(disk_usage(&staging.0));
        let preamble: usize = self.preamble.events.iter().map(|event| 16 * event.ids.len()).sum();
        let data_size = batch.size() + (preamble + self.preamble.records.len()) as u64;
        let size = data_size + PER_SNAPSHOT + PER_FILE * code.len() as u64;
        let uncopied = code.iter().filter(|image| self.pool.get(image).is_none());
        let uncopied: u64 = uncopied.map(|image| image.size + BLOCK).sum();
        let reserved = self.reserve.as_ref().map_or(0, |(_, charge)| charge.size);
        let lower = self.kept.partition_point(|kept| kept.rank < rank);
        if !self.make_room(size.saturating_sub(reserved) + uncopied, lower) {
            let is_outranked = self.kept.last().is_some_and(|kept| kept.rank > rank);
            return if is_outranked {
                Ok(None)
            } else {
                Err(io::Error::other("it does not fit in --max-disk"))
            };
        }
        let _in_progress = self.budget.charge_anyway(size);
        self.reserve_size = self.reserve_size.max(size);

        let mut placement = Placement::default();
        let places = Vec::from_iter(code.iter().map(|image| placement.place(image)));
        // First, because it gives back what it leaves of the reserve, for the folders to come.
        let data = self.write_data(batch, &placement);
        let reserve = self.folder.0.join(RESERVE);
        let moved = data.and_then(|()| fs::rename(&reserve, staging.prepare(entry::DATA)?));
        moved.inspect_err(|_| drop(fs::remove_file(&reserve)))?;
        staging.lay_out()?;
        save_clocks(staging)?;
        self.link_common_files(staging)?;
        for (image, place) in code.iter().zip(places) {
            match place {
                Place::New(entry) => self
                    .link_code(image, &entry, staging)
                    .unwrap_or_else(|error| self.reporter.not_copied(&image.path, Some(error))),
                Place::Known => {}
                Place::Taken => self.reporter.not_copied(&image.path, None),
            }
        }
        let path = self.folder.0.join(folder_name(rank.number, rank.span));
        fs::rename(&staging.0, &path)?;
        Ok(Some(Kept {
            charge: self.budget.charge_anyway(disk_usage(&path)),
            path,
            rank,
            trace_bytes: batch.trace_bytes(),
            samples: batch.samples,
            _code: code,
            is_evicted: false.into(),
        }))
    }

    fn write_data(&mut self, batch: &Batch, placement: &Placement) -> io::Result<()> {
        let reserved = self.reserve.take().map(|(file, _)| Ok(file));
        let file = reserved.unwrap_or_else(|| self.folder.create_file(RESERVE))?;
        let mut data = DataFile::create(file, self.preamble.clone())?;
        write_batch(&mut data, batch)?;
        data.write_features(&placement.identities)?;
        data.mark_finished()?.sync_data()
    }

    fn link_common_files(&self, staging: &ImageStore) -> io::Result<()> {
        let kernel =
            self.recording.join(entry::KCORE_DIR).read_dir().into_iter().flatten().flatten();
        let kernel = kernel.map(|file| Path::new(entry::KCORE_DIR).join(file.file_name()));
        let mut entries = kernel.chain([entry::VERSION.into()]);
        entries.try_for_each(|entry| {
            fs::hard_link(self.recording.join(&entry), staging.prepare(entry)?)
        })
    }

    fn link_code(
        &mut self,
        image: &Arc<Image>,
        entry: &Path,
        staging: &ImageStore,
    ) -> io::Result<()> {
        self.pool.add(image, 2 * self.reserve_size)?;
        let copies = self.pool.get(image).ok_or(io::ErrorKind::NotFound)?;
        fs::hard_link(&copies.file.path, staging.prepare(entry)?)?;
        for (entry, file) in &copies.debug_files {
            // Several programs can share one.
            if !staging.0.join(entry).exists() {
                fs::hard_link(&file.path, staging.prepare(entry)?)?;
            }
        }
        Ok(())
    }

    /// Sets room aside for the next snapshot. The worst one so far is never evicted for that.
    fn reserve(&mut self) {
        let size = self.reserve_size;
        if self.reserve.is_some() || !self.make_room(size, self.kept.len().saturating_sub(1)) {
            return;
        }
        let file = self.folder.create_file(RESERVE);
        match file.and_then(|file| reserve_room(&file, size).map(|()| file)) {
            Ok(file) => {
                self.reserve = Some((file, self.budget.charge_anyway(size)));
                self.has_warned_of_reserve = false;
            }
            Err(error) => {
                let _ = fs::remove_file(self.folder.0.join(RESERVE));
                if !std::mem::replace(&mut self.has_warned_of_reserve, true) {
                    self.reporter.send(Report::Notice(Notice::NoReserve(error)));
                }
            }
        }
    }

    pub fn report(&self, notice: Notice) {
        self.reporter.send(Report::Notice(notice));
    }

    /// Leaves nothing but the snapshots.
    pub fn close(self) -> Option<Hook> {
        let _ = fs::remove_file(self.folder.0.join(RESERVE));
        let _ = fs::remove_dir_all(&self.pool.folder);
        self.hook.inspect(|hook| hook.hold(self.kept))
    }
}
