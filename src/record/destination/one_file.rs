//! The usual recording: one data file that grows, and one copy of each file of code beside it.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::budget::{Budget, PER_FILE};
use super::placement::{Place, Placement, debug_files};
use super::worker::{Report, Reporter, Worker};
use crate::record::batch::Batch;
use crate::record::code::Image;
use crate::record::notice::Notice;
use crate::recording::write::{DataFile, ImageStore, reserve_room};

struct Copier {
    store: ImageStore,
    budget: Budget,
    reporter: Reporter,
}

impl Copier {
    fn copy(&self, image: &Image, entry: &Path) -> io::Result<()> {
        image.copy_with(|source| {
            self.store.add(entry, source)?;
            for (entry, file) in debug_files(image, source) {
                // Without room for it, a debug file can still be supplied when decoding.
                let Ok(charge) = self.budget.charge(file.bytes().len() as u64 + PER_FILE) else {
                    continue;
                };
                self.store.add(&entry, file.bytes())?;
                charge.keep();
            }
            Ok(())
        })
    }
}

pub(super) struct OneFile {
    file: DataFile,
    placement: Placement,
    budget: Budget,
    copier: Worker<Copier>,
}

impl OneFile {
    pub fn new(
        file: DataFile,
        store: ImageStore,
        budget: Budget,
        reporter: Reporter,
    ) -> io::Result<Self> {
        let copier = Worker::spawn("saver", Copier { store, budget: budget.clone(), reporter })?;
        copier.run(|copier| copier.store.remove_discarded());
        Ok(Self { file, placement: Placement::default(), budget, copier })
    }

    pub fn has_path(&self, path: &Path) -> bool {
        self.placement.has_path(path)
    }

    /// Has room set aside for so many more bytes. Only a lack of room is worth a warning.
    pub fn reserve(&self, size: u64) {
        let (handle, end) = (self.file.handle(), self.file.size() + size);
        self.copier.run(move |copier| {
            if let Err(error) = handle.and_then(|file| reserve_room(&file, end))
                && matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
            {
                copier.reporter.send(Report::Notice(Notice::NoReserve(error)));
            }
        });
    }

    /// Has the file copied in the background.
    pub fn add_code(&mut self, image: Arc<Image>) {
        let place = self.placement.place(&image);
        self.copier.run(move |copier| {
            let copied = match place {
                Place::New(entry) => copier.copy(&image, &entry),
                Place::Known => image.copy_with(|_| Ok(())),
                Place::Taken => return copier.reporter.not_copied(&image.path, None),
            };
            copied.unwrap_or_else(|error| copier.reporter.not_copied(&image.path, Some(error)));
        });
    }

    /// False if `--max-disk` has no room for this, and so nothing was written.
    pub fn add(&mut self, batch: &Batch, code: Vec<Arc<Image>>) -> io::Result<bool> {
        let new = code.iter().filter(|image| !image.is_requested());
        let size = batch.size() + new.map(|image| image.size + PER_FILE).sum::<u64>();
        let Ok(charge) = self.budget.charge(size) else { return Ok(false) };
        charge.keep();
        // The code comes even if the disk is full halfway, since a part of the trace may be there.
        let written = write_batch(&mut self.file, batch);
        code.into_iter().filter(|image| image.request()).for_each(|image| self.add_code(image));
        written.map(|()| true)
    }

    /// Reports `notice` once all that has been added is on disk.
    pub fn announce(&mut self, notice: Notice) -> io::Result<()> {
        self.file.flush()?;
        self.copier.run(|copier| copier.reporter.send(Report::Notice(notice)));
        Ok(())
    }

    /// Waits for the copies of the code. The file is then whole but for its last mark.
    pub fn close(mut self) -> io::Result<DataFile> {
        let written = self.file.write_features(&self.placement.identities);
        self.copier.finish();
        written.map(|()| self.file)
    }
}

/// The records come first, so that any trace that reaches the disk can be decoded.
pub(super) fn write_batch(file: &mut DataFile, batch: &Batch) -> io::Result<()> {
    file.append(&batch.records)?;
    batch.traces.iter().try_for_each(|(header, trace)| file.append_trace(header, trace))
}
