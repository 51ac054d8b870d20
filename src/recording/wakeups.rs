//! What the scheduler's tracepoints reported: each thread's wakeups, and each CPU's handovers.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::attr::{Stamp, Task};
use super::scheduling::{Context, NamedThread, SchedulerEvent, Scheduling};
use super::tasks::{Tasks, ThreadId};

/// Whoever was on a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupant {
    /// The kernel's own id, which no pid namespace changes. 0 for the idle thread.
    pub tid: u32,
    /// If the recording has other records of it.
    pub thread: Option<ThreadId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Thread(Occupant),
    /// Deferred work, which may or may not be the occupant's.
    SoftInterrupt(Occupant),
    Interrupt,
    Timer,
    /// The report may have come from another CPU than the waker's.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportedWakeup {
    pub time: u64,
    pub origin: Origin,
}

#[derive(Default)]
struct Cpu {
    /// Each time at which the CPU changed hands, with who had it until then.
    handovers: Vec<(u64, Occupant)>,
    /// While a timer's function runs: the context that it runs in.
    timer: Option<Context>,
}

#[derive(Default)]
pub struct Wakeups {
    /// By the woken thread, in time order.
    by_thread: Vec<Vec<ReportedWakeup>>,
    cpus: FxHashMap<u32, Cpu>,
    names: FxHashMap<u32, String>,
    /// By the kernel's id. It is filled only in a pid namespace.
    in_namespace: Option<FxHashMap<u32, ThreadId>>,
    has_waking: bool,
}

impl Wakeups {
    pub fn is_empty(&self) -> bool {
        self.by_thread.is_empty()
    }

    /// The last wakeup of `thread` within `times`.
    pub fn last(&self, thread: ThreadId, times: RangeInclusive<u64>) -> Option<ReportedWakeup> {
        let all = self.by_thread.get(thread.0 as usize)?;
        let until = &all[..all.partition_point(|wakeup| wakeup.time <= *times.end())];
        until.last().copied().filter(|wakeup| wakeup.time >= *times.start())
    }

    /// `record` leaves out those that concern only traced threads, or only others.
    pub fn handovers(&self, cpu: u32) -> &[(u64, Occupant)] {
        self.cpus.get(&cpu).map_or(&[], |cpu| &cpu.handovers)
    }

    pub fn name(&self, tid: u32) -> Option<&str> {
        self.names.get(&tid).map(String::as_str)
    }

    fn thread(&self, tid: u32, tasks: &Tasks) -> Option<ThreadId> {
        self.in_namespace.as_ref().map_or_else(|| tasks.latest(tid), |ids| ids.get(&tid).copied())
    }

    fn occupant(&mut self, stamp: Stamp, tid: u32, tasks: &Tasks) -> Occupant {
        let stamped = stamp.task.map(|task| task.tid).filter(|&tid| tid != Task::UNKNOWN.tid);
        if let Some(stamped) = stamped.filter(|&stamped| stamped != tid) {
            let ids = self.in_namespace.get_or_insert_default();
            // Threads outside the namespace are stamped 0.
            match tasks.latest(stamped).filter(|_| stamped != 0) {
                Some(thread) => ids.insert(tid, thread),
                None => ids.remove(&tid),
            };
        }
        // A stranger may have been given the id of a thread that has ended.
        let is_same = |thread: &ThreadId| {
            stamp.task.is_none_or(|task| task == Task::UNKNOWN || task.pid == tasks[*thread].pid)
        };
        Occupant { tid, thread: self.thread(tid, tasks).filter(|_| tid != 0).filter(is_same) }
    }

    fn note_name(&mut self, NamedThread { tid, name }: NamedThread) {
        if self.names.get(&tid).is_none_or(|known| known.as_bytes() != name) {
            self.names.insert(tid, String::from_utf8_lossy(name).into_owned());
        }
    }

    /// Takes the samples in time order.
    pub(super) fn add(&mut self, stamp: Stamp, sample: &Scheduling, tasks: &Tasks) {
        let (occupant, context) = (self.occupant(stamp, sample.running, tasks), sample.context);
        let cpu = self.cpus.entry(stamp.cpu.unwrap_or(u32::MAX)).or_default();
        let (woken, origin) = match sample.event {
            SchedulerEvent::TimerBegins => return cpu.timer = Some(context),
            SchedulerEvent::TimerEnds => return cpu.timer = None,
            SchedulerEvent::Switch { previous, next, .. } => {
                cpu.timer = None;
                cpu.handovers.push((stamp.time, occupant));
                return [previous, next].into_iter().for_each(|thread| self.note_name(thread));
            }
            SchedulerEvent::Waking(woken) => {
                self.has_waking = true;
                let origin = match context {
                    _ if cpu.timer == Some(context) => Origin::Timer,
                    Context::Interrupt => Origin::Interrupt,
                    Context::SoftInterrupt => Origin::SoftInterrupt(occupant),
                    Context::Thread if occupant.tid == 0 => Origin::Interrupt,
                    Context::Thread => Origin::Thread(occupant),
                };
                (woken, origin)
            }
            SchedulerEvent::Woken(_) if self.has_waking => return,
            SchedulerEvent::Woken(woken) if context == Context::Thread && occupant.tid != 0 => {
                (woken, Origin::Thread(occupant))
            }
            SchedulerEvent::Woken(woken) => (woken, Origin::Unknown),
        };
        match self.thread(woken.tid, tasks) {
            Some(ThreadId(index)) => {
                self.by_thread.resize_with(self.by_thread.len().max(index as usize + 1), Vec::new);
                self.by_thread[index as usize].push(ReportedWakeup { time: stamp.time, origin });
            }
            None => self.note_name(woken),
        }
    }
}
