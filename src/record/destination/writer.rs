//! Completes each batch with the threads and the code that it needs, and has it written.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::archive::{Archive, staging};
use super::budget::{BLOCK, Budget, disk_usage};
use super::hook::Hook;
use super::kept::Rank;
use super::one_file::OneFile;
use super::worker::{Inbox, Report, Worker};
use crate::record::batch::Batch;
use crate::record::code::{Code, Image};
use crate::record::inventory::Inventory;
use crate::record::notice::{Fate, Notice, Observer, SnapshotCause, Summary};
use crate::record::snapshot::has_instructions;
use crate::record::{ByteSize, Options, RecordError, TraceMode, sys};
use crate::recording::format::entry;
use crate::recording::write::{DataFile, ImageStore, Preamble, RecordingDirectory};

/// With more snapshots than this in memory, the recorder waits for the disk.
const MAX_UNSAVED: u32 = 2;
/// Allows for the features, and for the folder that lists the snapshots.
const SLACK: u64 = 32 * BLOCK;

/// What there is to say about a snapshot, once it is on disk.
pub(crate) struct Ticket {
    pub cause: SnapshotCause,
    pub span: Option<Duration>,
    /// The time on perf's clock, if a JIT's memory is of use.
    pub now: Option<u64>,
    pub warning: Option<Notice>,
}

/// A destination that has been checked, in a directory that is not published yet.
pub(crate) struct Blueprint {
    file: DataFile,
    preamble: Arc<Preamble>,
    budget: Budget,
    /// How large a snapshot is expected to be.
    snapshot_size: u64,
}

impl Blueprint {
    pub fn new(
        options: &Options,
        directory: &RecordingDirectory,
        preamble: Preamble,
        rings_size: u64,
    ) -> Result<Self, RecordError> {
        let (preamble, store) = (Arc::new(preamble), directory.images());
        let create = || {
            let mut file = DataFile::create(directory.create_file(entry::DATA)?, preamble.clone())?;
            // With no records to come, its features can be there while the recorder runs.
            if options.archives() { file.close_empty() } else { file.flush() }.map(|()| file)
        };
        let file = create().map_err(RecordError::Write)?;
        let used = disk_usage(&store.0) + SLACK;
        if options.archives() {
            Archive::lay_out(&store).map_err(RecordError::NoHardLinks)?;
        }
        let snapshot_size = rings_size + rings_size / 4 + 4 * SLACK;
        let needed = used + if options.archives() { 2 * snapshot_size } else { 4 * SLACK };
        if let Some(limit) = options.max_disk.filter(|limit| limit.0 < needed) {
            return Err(RecordError::DiskLimitTooLow { limit, needed: ByteSize(needed) });
        }
        let budget = Budget::new(options.max_disk.map(|limit| limit.0));
        budget.charge_anyway(used).keep();
        Ok(Self { file, preamble, budget, snapshot_size })
    }

    /// Starts the threads. The directory must have its final name.
    pub fn start<'a>(self, options: &'a Options, store: ImageStore) -> io::Result<Destination<'a>> {
        let Self { file, preamble, budget, snapshot_size } = self;
        let store = ImageStore(std::path::absolute(store.0)?);
        let inbox = Inbox::new()?;
        let reporter = inbox.reporter.clone();
        let form = if options.archives() {
            let hook = options.on_snapshot.clone().map(|words| Hook::new(words, reporter.clone()));
            let sizes = (options.keep, snapshot_size);
            let mut archive = Archive::new(store.0.clone(), preamble, sizes, budget, reporter);
            archive.hook = hook.transpose()?;
            let archive = Worker::spawn("saver", archive)?;
            archive.run(Archive::start);
            Form::Archive { archive, file }
        } else {
            Form::OneFile(OneFile::new(file, store.clone(), budget, reporter)?)
        };
        let outcome = Outcome {
            inbox,
            missing: BTreeSet::new(),
            unsaved: 0,
            answers: Vec::new(),
            error: None,
        };
        Ok(Destination {
            options,
            form,
            store,
            snapshot_size,
            outcome,
            has_reserve: false,
            is_full: false,
        })
    }
}

enum Form {
    OneFile(OneFile),
    /// `file` has only the preamble.
    Archive {
        archive: Worker<Archive>,
        file: DataFile,
    },
}

/// What has come of the work in the background.
struct Outcome {
    inbox: Inbox,
    missing: BTreeSet<PathBuf>,
    unsaved: u32,
    /// For each snapshot that a control command asked for: whether it was kept.
    answers: Vec<bool>,
    /// The first that has cost a snapshot or a file of code.
    error: Option<io::Error>,
}

impl Outcome {
    fn read_reports(&mut self, summary: &mut Summary, observer: &mut dyn Observer) {
        for report in self.inbox.take() {
            match report {
                Report::Notice(notice) => {
                    if let Notice::Snapshot { cause, fate, .. } = &notice {
                        self.unsaved -= 1;
                        self.answers.extend(
                            matches!(cause, SnapshotCause::Control).then_some(fate.is_kept()),
                        );
                        summary.lost_snapshots += u32::from(matches!(fate, Fate::Lost(_)));
                    }
                    observer.notice(notice);
                }
                Report::NotCopied(path, error) => {
                    if let (true, Some(error)) = (self.missing.insert(path.clone()), error) {
                        observer.notice(Notice::CodeNotSaved { path, problem: error.to_string() });
                        self.error.get_or_insert(error);
                    }
                }
                Report::Holds(holdings) => {
                    (summary.trace_bytes, summary.samples) =
                        (holdings.trace_bytes, holdings.samples);
                    summary.holdings = Some(holdings);
                }
            }
        }
    }
}

pub(crate) struct Destination<'a> {
    options: &'a Options,
    form: Form,
    store: ImageStore,
    snapshot_size: u64,
    outcome: Outcome,
    /// Whether room has been asked for since the last snapshot.
    has_reserve: bool,
    /// A full recording has reached `--max-disk`, and takes nothing more.
    pub is_full: bool,
}

impl Destination<'_> {
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.outcome.inbox.as_fd()
    }

    /// Passes on what the background has to tell. Says of each snapshot that a control command had
    /// asked for whether it was kept.
    pub fn read_reports(
        &mut self,
        summary: &mut Summary,
        observer: &mut dyn Observer,
    ) -> Vec<bool> {
        self.outcome.read_reports(summary, observer);
        std::mem::take(&mut self.outcome.answers)
    }

    pub fn has_answers(&self) -> bool {
        !self.outcome.answers.is_empty()
    }

    /// Has code copied before a snapshot needs it.
    pub fn save_code(&mut self, images: impl IntoIterator<Item = Arc<Image>>) {
        for image in images.into_iter().filter(|image| image.request()) {
            match &mut self.form {
                Form::OneFile(file) => file.add_code(image),
                Form::Archive { archive, .. } => {
                    archive.run(move |archive| archive.add_code(&image))
                }
            }
        }
    }

    /// Sets room aside for the next snapshot. An archive does that by itself.
    pub fn reserve(&mut self) {
        if let Form::OneFile(file) = &self.form
            && !std::mem::replace(&mut self.has_reserve, true)
        {
            file.reserve(self.snapshot_size);
        }
    }

    /// Gives the files of code that `batch` needs, and the processes that it shows.
    fn complete(
        &mut self,
        batch: &mut Batch,
        inventory: &mut Inventory,
    ) -> (Vec<Arc<Image>>, Vec<u32>) {
        let extract = inventory.complete(batch, self.options.archives());
        let mut images = Vec::new();
        for code in extract.code {
            match code {
                Code::Held(image) => images.push(image),
                Code::Missing(path) => drop(self.outcome.missing.insert(path.to_path_buf())),
                Code::Nothing => {}
            }
        }
        let mut seen = BTreeSet::new();
        images.retain(|image| seen.insert(Arc::as_ptr(image)));
        (images, extract.pids.into_iter().collect())
    }

    /// Adds to a full recording.
    pub fn stream(
        &mut self,
        mut batch: Batch,
        inventory: &mut Inventory,
        summary: &mut Summary,
    ) -> Result<(), RecordError> {
        let (code, _) = self.complete(&mut batch, inventory);
        self.append(&batch, code, summary)
    }

    fn append(
        &mut self,
        batch: &Batch,
        code: Vec<Arc<Image>>,
        summary: &mut Summary,
    ) -> Result<(), RecordError> {
        let (Form::OneFile(file), false) = (&mut self.form, self.is_full) else { return Ok(()) };
        self.is_full = !file.add(batch, code).map_err(RecordError::Write)?;
        if !self.is_full {
            summary.trace_bytes += batch.trace_bytes();
            summary.samples += batch.samples;
            note_instructions(batch, summary);
        }
        Ok(())
    }

    /// Saves a snapshot, or marks a moment of a full recording. The observer hears of it once it is
    /// on disk with its code.
    pub fn save(
        &mut self,
        mut batch: Batch,
        Ticket { cause, span, now, warning }: Ticket,
        inventory: &mut Inventory,
        (summary, observer): (&mut Summary, &mut dyn Observer),
    ) -> Result<(), RecordError> {
        summary.snapshots = summary.snapshots.saturating_add(1);
        let (options, number) = (self.options, summary.snapshots);
        let (code, pids) = self.complete(&mut batch, inventory);
        let has_size = options.mode == TraceMode::Snapshot && !options.is_mainly_samples();
        let size = has_size.then_some(ByteSize(batch.trace_bytes()));
        let is_asked_for = !matches!(cause, SnapshotCause::End | SnapshotCause::CgroupRemoved)
            && !matches!(warning, Some(Notice::HitWhileFrozen));
        let rank = Rank { span, is_wanted: is_asked_for || !options.has_triggers(), number };
        let notices = move |fate: Fate| {
            let warning = warning.filter(|_| fate.is_kept());
            [Notice::Snapshot { number, cause, size, fate }].into_iter().chain(warning)
        };

        // JIT code is saved first, since it may change. A failure must not cost the trace.
        let store =
            if options.archives() { staging(&self.store.0, number) } else { self.store.clone() };
        let shown = (options.mode == TraceMode::Snapshot).then_some(&pids[..]);
        if let Err(error) = inventory.jit.save(&store, now, shown, options.archives()) {
            self.outcome.inbox.reporter.not_copied("the code of a JIT".as_ref(), Some(error));
        }
        match &self.form {
            Form::Archive { archive, .. } => {
                note_instructions(&batch, summary);
                code.iter().for_each(|image| _ = image.request());
                archive.run(move |archive| {
                    let fate = archive.save(rank, batch, code);
                    notices(fate).for_each(|notice| archive.report(notice));
                });
            }
            Form::OneFile(_) => {
                self.append(&batch, code, summary)?;
                self.has_reserve = false;
                if let Form::OneFile(file) = &mut self.form {
                    notices(Fate::Added)
                        .try_for_each(|notice| file.announce(notice))
                        .map_err(RecordError::Write)?;
                }
            }
        }
        self.outcome.unsaved += 1;
        while options.archives() && self.outcome.unsaved > MAX_UNSAVED {
            let waited = sys::wait_for_any(&[self.descriptor()], None);
            waited.map_err(RecordError::while_trying_to("wait"))?;
            self.outcome.read_reports(summary, observer);
        }
        Ok(())
    }

    /// Waits for all that is being written. Unless anything `has_failed`, the recording is then
    /// marked as finished.
    pub fn finish(
        self,
        has_failed: bool,
        summary: &mut Summary,
        observer: &mut dyn Observer,
    ) -> (Aftermath, Option<RecordError>) {
        let Self { form, mut outcome, .. } = self;
        let (file, hook) = match form {
            Form::OneFile(file) => {
                // A process that had already exited may have hidden a file that another one showed.
                outcome.missing.retain(|path| !file.has_path(path));
                (file.close(), None)
            }
            Form::Archive { archive, file } => (Ok(file), archive.finish().close()),
        };
        outcome.read_reports(summary, observer);
        summary.missing_images = Vec::from_iter(std::mem::take(&mut outcome.missing));
        let error = match (file, outcome.error.take()) {
            (Err(error), _) | (_, Some(error)) => Some(RecordError::Write(error)),
            _ if summary.lost_snapshots > 0 => {
                Some(RecordError::SnapshotsLost(summary.lost_snapshots))
            }
            _ if has_failed => None,
            (Ok(file), None) => file.mark_finished().err().map(RecordError::Write),
        };
        (Aftermath { outcome, hook }, error)
    }
}

fn note_instructions(batch: &Batch, summary: &mut Summary) {
    summary.has_instructions =
        summary.has_instructions || batch.traces.iter().any(|(_, trace)| has_instructions(trace));
}

/// What may still be going on when the recording is complete.
pub(crate) struct Aftermath {
    outcome: Outcome,
    hook: Option<Hook>,
}

impl Aftermath {
    pub fn take_answers(&mut self) -> Vec<bool> {
        std::mem::take(&mut self.outcome.answers)
    }

    pub fn wait(mut self, summary: &mut Summary, observer: &mut dyn Observer) {
        let Some(hook) = self.hook else { return };
        if hook.is_busy() {
            observer.notice(Notice::WaitingForHook);
        }
        hook.finish();
        self.outcome.read_reports(summary, observer);
    }
}
