//! The scheduler's tracepoints, which say who woke the target's threads and who had their CPUs.
//!
//! A wakeup happens wherever the waker runs, so the events are on whole CPUs and none is on a
//! thread. Most of their samples concern other programs, and are sifted out here.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashSet;

use super::attrs::{EventKind, ids_of};
use super::cpu_rings::{CpuRings, Wake};
use super::sys::Event;
use super::tracefs::Tracefs;
use crate::recording::scheduling::{
    SWITCH, SchedulerEvent, Scheduling, TIMER_BEGINS, TIMER_ENDS, WAKING,
};
use crate::recording::write::EventDescription;
use crate::recording::{RingParser, RingRecord, Sideband};

/// A preempted thread may go on elsewhere, so its CPU's other users are followed only so far.
const SWITCHES_AFTER_PREEMPTION: u32 = 32;

/// The threads whose waits are wanted.
struct Audience {
    /// As records are stamped. `None` stands for all.
    threads: Option<FxHashSet<u32>>,
    /// In a pid namespace: the kernel's own ids for them, which the tracepoints' fields hold.
    kernel_ids: Option<FxHashSet<u32>>,
}

impl Audience {
    fn has(&self, kernel_id: u32) -> bool {
        let ids = self.kernel_ids.as_ref().or(self.threads.as_ref());
        kernel_id != 0 && ids.is_none_or(|ids| ids.contains(&kernel_id))
    }

    /// A sample has both ids of the thread that was running.
    fn learn(&mut self, stamped: u32, kernel_id: u32) {
        let Some(ids) = &mut self.kernel_ids else { return };
        if stamped != 0 && self.threads.as_ref().is_none_or(|threads| threads.contains(&stamped)) {
            ids.insert(kernel_id);
        } else {
            ids.remove(&kernel_id);
        }
    }
}

/// Decides which of one CPU's samples are kept.
#[derive(Default)]
struct Sieve {
    /// The time and the record of the beginning of a timer that has woken none of ours yet.
    timer_time: u64,
    timer_record: Vec<u8>,
    has_kept_timer: bool,
    /// How many more switches are kept, whomever they concern.
    switches_wanted: u32,
}

impl Sieve {
    fn sift(
        &mut self,
        record: &RingRecord,
        sample: &Scheduling,
        audience: &Audience,
        keep: &mut impl FnMut(u64, &[u8]),
    ) {
        let is_kept = match sample.event {
            SchedulerEvent::TimerBegins => {
                self.timer_time = record.id.time;
                record.bytes.clone_into(&mut self.timer_record);
                false
            }
            SchedulerEvent::TimerEnds => {
                self.timer_record.clear();
                std::mem::take(&mut self.has_kept_timer)
            }
            SchedulerEvent::Waking(woken) | SchedulerEvent::Woken(woken) => {
                let is_ours = audience.has(woken.tid);
                if is_ours && !self.timer_record.is_empty() {
                    keep(self.timer_time, &self.timer_record);
                    self.timer_record.clear();
                    self.has_kept_timer = true;
                } else if is_ours && sample.running != 0 && !audience.has(sample.running) {
                    // Only the switch away from the waker has its name.
                    self.switches_wanted = self.switches_wanted.max(1);
                }
                is_ours
            }
            SchedulerEvent::Switch { previous, next, preempted } => {
                let is_wanted = self.switches_wanted > 0;
                let (ours_leaves, ours_arrives) =
                    (audience.has(previous.tid), audience.has(next.tid));
                self.switches_wanted = match () {
                    () if ours_arrives || next.tid == 0 => 0,
                    () if ours_leaves && preempted => SWITCHES_AFTER_PREEMPTION,
                    () => self.switches_wanted.saturating_sub(1),
                };
                if ours_leaves {
                    // In a namespace, it tells the reader the thread's other id.
                    audience.kernel_ids.is_some()
                } else {
                    previous.tid != 0 && (is_wanted || ours_arrives)
                }
            }
        };
        if is_kept {
            keep(record.id.time, record.bytes);
        }
    }
}

pub(super) struct SchedulerEvents {
    rings: CpuRings,
    events: Vec<Event>,
    descriptions: Vec<EventDescription>,
    parser: RingParser,
    audience: Audience,
    /// For each ring, with what has been taken out of it.
    sieves: Vec<(Sieve, Vec<u8>)>,
    is_enabled: bool,
}

impl SchedulerEvents {
    /// `None` where they are not permitted, or the kernel lacks them. They start disabled.
    /// `threads` are those that are traced so far, unless whole CPUs are.
    pub fn open(cpus: &[u32], ring_size: u64, threads: Option<Vec<u32>>) -> Option<Self> {
        let tracefs = Tracefs::open().ok()?;
        let rings = CpuRings::map(cpus, ring_size, Wake::WhenAsked).ok()?;
        let open = |name| {
            let tracepoint = tracefs.tracepoint(name).ok()?;
            let kind = EventKind::scheduler(tracepoint.format().id()?);
            let events = rings.open(&kind, None).ok()?;
            let description = kind.describe(name, ids_of(&events).ok()?);
            Some((EventDescription { tracepoint: Some(tracepoint), ..description }, events))
        };
        let is_in_namespace = is_in_pid_namespace();
        let mut opened = vec![open(WAKING)?];
        // The switch records of whole CPUs name every thread already.
        if threads.is_some() || is_in_namespace {
            opened.extend(open(SWITCH));
        }
        if let Some((begins, ends)) = open(TIMER_BEGINS).zip(open(TIMER_ENDS)) {
            // In this order, no timer is seen to begin and never end.
            opened.extend([ends, begins]);
        }
        let (descriptions, events): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        Some(Self {
            rings,
            events: events.into_iter().flatten().collect(),
            parser: RingParser::of_events(&descriptions),
            descriptions,
            audience: Audience {
                threads: threads.map(FxHashSet::from_iter),
                kernel_ids: is_in_namespace.then(FxHashSet::default),
            },
            sieves: cpus.iter().map(|_| Default::default()).collect(),
            is_enabled: false,
        })
    }

    pub fn describe(&self) -> Vec<EventDescription> {
        self.descriptions.clone()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.descriptors()
    }

    pub fn set_enabled(&mut self, enabled: bool) -> io::Result<()> {
        match (std::mem::replace(&mut self.is_enabled, enabled), enabled) {
            (false, true) => self.events.iter().try_for_each(Event::enable),
            (true, false) => self.events.iter().rev().try_for_each(Event::disable),
            _ => Ok(()),
        }
    }

    /// Empties the rings. Births must be read after this and before [`Self::sift`], so that every
    /// thread that these samples name is known.
    pub fn collect(&mut self) {
        self.rings.rings().zip(&mut self.sieves).for_each(|(ring, (_, taken))| ring.drain(taken));
    }

    pub fn add_thread(&mut self, tid: u32) {
        self.audience.threads.iter_mut().for_each(|threads| _ = threads.insert(tid));
    }

    /// Gives `keep` the time and the bytes of each collected sample that concerns the target, and
    /// says how many samples the kernel had no room for.
    pub fn sift(&mut self, mut keep: impl FnMut(u64, &[u8])) -> u64 {
        if self.audience.kernel_ids.is_some() {
            for record in self.sieves.iter().flat_map(|(_, taken)| self.parser.records(taken)) {
                if let Some(Sideband::Sample { scheduling: Some(sample), .. }) = record.content {
                    self.audience.learn(record.id.tid, sample.running);
                }
            }
        }
        let mut lost = 0;
        for (sieve, taken) in &mut self.sieves {
            for record in self.parser.records(taken) {
                match &record.content {
                    Some(Sideband::Sample { scheduling: Some(sample), .. }) => {
                        sieve.sift(&record, sample, &self.audience, &mut keep);
                    }
                    Some(Sideband::Lost { records }) => {
                        lost += records;
                        sieve.timer_record.clear();
                    }
                    _ => {}
                }
            }
            taken.clear();
        }
        lost
    }
}

fn is_in_pid_namespace() -> bool {
    const PROC_PID_INIT_INO: u64 = 0xefff_fffc;
    std::fs::metadata("/proc/self/ns/pid").is_ok_and(|file| file.ino() != PROC_PID_INIT_INO)
}
