//! Runs the `--on-snapshot` command for each finished snapshot, one at a time.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::kept::Kept;
use super::worker::{Report, Reporter, Worker};
use crate::record::notice::Notice;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Weak<Kept>>,
    is_busy: bool,
}

struct Runner {
    words: Vec<OsString>,
    reporter: Reporter,
}

pub(super) struct Hook {
    queue: Arc<Mutex<Queue>>,
    runner: Worker<Runner>,
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl Hook {
    pub fn new(words: Vec<OsString>, reporter: Reporter) -> io::Result<Self> {
        Ok(Self {
            queue: Arc::default(),
            runner: Worker::spawn("hook", Runner { words, reporter })?,
        })
    }

    /// A snapshot that is evicted before its turn is passed over, so a slow command piles nothing up.
    pub fn offer(&self, snapshot: &Arc<Kept>) {
        let mut queue = lock(&self.queue);
        queue.waiting.retain(|waiting| waiting.strong_count() > 0);
        queue.waiting.push_back(Arc::downgrade(snapshot));
        if std::mem::replace(&mut queue.is_busy, true) {
            return;
        }
        let shared = self.queue.clone();
        let next = move || {
            let mut queue = lock(&shared);
            let next = std::iter::from_fn(|| queue.waiting.pop_front())
                .find_map(|waiting| waiting.upgrade());
            queue.is_busy = next.is_some();
            next
        };
        self.runner
            .run(move |runner| std::iter::from_fn(next).for_each(|kept| runner.run(&kept.path)));
    }

    /// Keeps the snapshots that are left at the end from seeming evicted before their turn.
    pub fn hold(&self, snapshots: Vec<Arc<Kept>>) {
        self.runner.run(|_| drop(snapshots));
    }

    pub fn is_busy(&self) -> bool {
        lock(&self.queue).is_busy
    }

    pub fn finish(self) {
        self.runner.finish();
    }
}

impl Runner {
    fn run(&self, snapshot: &Path) {
        let mut command = Command::new(&self.words[0]);
        // In a group of its own, so that the Ctrl-C which ends the recording lets it finish.
        command.args(&self.words[1..]).arg(snapshot).stdin(Stdio::null()).process_group(0);
        crate::record::sys::unblock_signals_in(&mut command);
        let problem = match command.status() {
            Ok(status) if status.success() => return,
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        self.reporter
            .send(Report::Notice(Notice::HookFailed { snapshot: snapshot.into(), problem }));
    }
}
