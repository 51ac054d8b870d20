//! A thread for slow work on the disk, so that the recorder's own goes on emptying the rings.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use crate::record::notice::{Holdings, Notice};

/// What the workers tell the recorder's thread.
pub(crate) enum Report {
    Notice(Notice),
    /// This file of code is not in the recording, or not in one of its snapshots.
    NotCopied(PathBuf, Option<io::Error>),
    /// The kept snapshots have changed.
    Holds(Holdings),
}

#[derive(Clone)]
pub(super) struct Reporter {
    reports: mpsc::Sender<Report>,
    bell: Arc<UnixStream>,
}

impl Reporter {
    pub fn send(&self, report: Report) {
        // A recorder that is gone needs no report, and one whose bell is full is awake.
        let _ = self.reports.send(report);
        let _ = (&*self.bell).write(&[0]);
    }

    pub fn not_copied(&self, path: &Path, error: Option<io::Error>) {
        self.send(Report::NotCopied(path.to_owned(), error));
    }
}

pub(super) struct Inbox {
    reports: mpsc::Receiver<Report>,
    bell: UnixStream,
    /// Keeps the bell from hanging up.
    pub reporter: Reporter,
}

impl Inbox {
    pub fn new() -> io::Result<Self> {
        let ((sender, reports), (bell, far_end)) = (mpsc::channel(), UnixStream::pair()?);
        [&bell, &far_end].iter().try_for_each(|end| end.set_nonblocking(true))?;
        Ok(Self { reports, bell, reporter: Reporter { reports: sender, bell: far_end.into() } })
    }

    pub fn take(&mut self) -> Vec<Report> {
        let _ = self.bell.read(&mut [0; 256]);
        self.reports.try_iter().collect()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

/// Does one job after another, each on the state `S`.
pub(super) struct Worker<S> {
    jobs: mpsc::Sender<Job<S>>,
    thread: JoinHandle<S>,
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

impl<S: Send + 'static> Worker<S> {
    pub fn spawn(name: &str, mut state: S) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            queue.into_iter().for_each(|job| job(&mut state));
            state
        })?;
        Ok(Self { jobs, thread })
    }

    pub fn run(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        // This fails only after a panic, which `finish` passes on.
        let _ = self.jobs.send(Box::new(job));
    }

    /// Waits for all the jobs.
    pub fn finish(self) -> S {
        drop(self.jobs);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
