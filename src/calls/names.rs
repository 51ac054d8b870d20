//! What slices and tracks are called.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::name::{Label, Name, Subject};
use super::track::Track;
use crate::flow::Cause;
use crate::image::{Images, SourceLine};
use crate::recording::Tasks;

/// Linux's ids stay below 2^22, so tracks that are no real threads are numbered above that.
const IDLE_PROCESS: u32 = 1 << 23;
const CPU_PROCESS: u32 = 1 << 24;
const UNKNOWN_PROCESS: u32 = 1 << 25;

pub struct TrackName {
    pub pid: u32,
    pub tid: u32,
    pub process: String,
    pub thread: String,
}

/// With its id, unless that is made up for the timeline.
impl std::fmt::Display for TrackName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.tid {
            tid @ ..IDLE_PROCESS => write!(formatter, "{} {tid}", self.thread),
            _ => formatter.write_str(&self.thread),
        }
    }
}

pub struct Names<'a> {
    pub(super) images: &'a Images,
    tasks: &'a Tasks,
    /// Demangling is slow, and every batch asks again.
    known: RwLock<FxHashMap<Name, Arc<str>>>,
    sources: Mutex<FxHashMap<Name, Option<Arc<SourceLine>>>>,
}

impl<'a> Names<'a> {
    pub fn new(images: &'a Images, tasks: &'a Tasks) -> Self {
        Self { images, tasks, known: RwLock::default(), sources: Mutex::default() }
    }

    pub fn of(&self, name: Name) -> Arc<str> {
        if let Some(known) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&name) {
            return known.clone();
        }
        let text: Arc<str> = match name.subject() {
            Subject::Function(start) => self.images.function_name(start).into(),
            Subject::Label(label) => self.of_label(label).into(),
        };
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(name, text.clone());
        text
    }

    fn of_label(&self, label: Label) -> String {
        let text = match label {
            Label::SystemCall => "system call",
            Label::Interrupt => "interrupt",
            Label::Fault => "fault",
            Label::Signal => "signal",
            Label::Untraced => "untraced",
            Label::Filtered => "filtered out",
            Label::Breakpoint => "breakpoint",
            Label::Parked => "parked",
            Label::Await => "await",
            Label::Guest => "guest",
            Label::Preempted => "off-CPU: preempted",
            Label::Blocked => "off-CPU: blocked",
            Label::TruncatedStack => "truncated stack",
            Label::Gap(Cause::Overflow) => "overflow",
            Label::Gap(Cause::LostData) => "lost data",
            Label::Gap(Cause::NotRecorded) => "not recorded",
            Label::Gap(Cause::Damage) => "decode error: damaged trace",
            Label::Gap(Cause::MissingCode(image)) => {
                &format!("missing code: {}", self.images.file_name(image))
            }
            Label::Gap(Cause::Mismatch(image)) => {
                &format!("decode error: {}", self.images.file_name(image))
            }
            Label::Gap(Cause::UnknownInstruction(image)) => {
                &format!("unknown instruction: {}", self.images.file_name(image))
            }
            Label::Inlined(scope) => return self.images.scopes.get(scope).name,
            Label::Thread(thread) => {
                return format!("{} {}", self.tasks[thread].name, self.tasks[thread].tid as i32);
            }
        };
        format!("[{text}]")
    }

    /// Where a function is defined, or where an inlined one was called.
    pub fn source(&self, name: Name) -> Option<Arc<SourceLine>> {
        let look_up = || match name.subject() {
            Subject::Function(start) => self.images.definition(start),
            Subject::Label(Label::Inlined(scope)) => self.images.scopes.get(scope).call_site,
            Subject::Label(_) => None,
        };
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.entry(name).or_insert_with(|| look_up().map(Arc::new)).clone()
    }

    /// A track's process id and thread id.
    pub fn ids(&self, track: Track) -> (u32, u32) {
        let per_cpu = |process: u32, cpu: u32| (process, process + 1 + cpu % (1 << 22));
        match track {
            Track::Cpu(cpu) => per_cpu(CPU_PROCESS, cpu),
            Track::Thread(id) => match &self.tasks[id] {
                thread if thread.tid == u32::MAX => (UNKNOWN_PROCESS, UNKNOWN_PROCESS),
                thread => thread
                    .idle_on
                    .map_or((thread.pid, thread.tid), |cpu| per_cpu(IDLE_PROCESS, cpu)),
            },
        }
    }

    pub fn of_track(&self, track: Track) -> TrackName {
        let (process, thread) = match track {
            Track::Cpu(cpu) => ("CPUs", format!("CPU {cpu}")),
            Track::Thread(id) if self.tasks[id].idle_on.is_some() => {
                ("idle", self.tasks[id].name.clone())
            }
            Track::Thread(id) => (self.tasks.process_name(id), self.tasks[id].name.clone()),
        };
        let (pid, tid) = self.ids(track);
        TrackName { pid, tid, process: process.into(), thread }
    }
}
