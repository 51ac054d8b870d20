//! The scheduler's tracepoints, which say who woke the target's threads and who had their CPUs.
//!
//! A wakeup happens wherever the waker runs, so the events are on whole CPUs and none is on a
//! thread. Most of their samples concern other programs, and are sifted out.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::Backlog;
use super::wakeup_sieve::Sieve;
use crate::record::attrs::{EventKind, ids_of};
use crate::record::batch::Batch;
use crate::record::cpu_rings::{CpuRings, Wake};
use crate::record::sys::Event;
use crate::record::tracefs::Tracefs;
use crate::recording::scheduling::{SWITCH, TIMER_BEGINS, TIMER_ENDS, WAKING};
use crate::recording::write::EventDescription;
use crate::recording::{RingParser, Sideband};

#[derive(Default)]
struct Cpu {
    /// Taken out of the ring, and not sifted yet.
    collected: Vec<u8>,
    sieve: Sieve,
    kept: Backlog,
}

pub(crate) struct Wakeups {
    rings: CpuRings,
    events: Vec<Event>,
    descriptions: Vec<EventDescription>,
    parser: RingParser,
    cpus: Vec<Cpu>,
    /// In a pid namespace: for the kernel's own id of a traced thread, which the tracepoints' fields
    /// hold, the one that records are stamped with.
    stamped_ids: Option<FxHashMap<u32, u32>>,
}

impl Wakeups {
    /// `None` where they are not permitted, or the kernel lacks them. They start disabled.
    /// `sees_every_switch` says that the switch records name untraced threads too.
    pub fn open(cpus: &[u32], ring_size: u64, sees_every_switch: bool) -> Option<Self> {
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
        if !sees_every_switch || is_in_namespace {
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
            cpus: cpus.iter().map(|_| Cpu::default()).collect(),
            stamped_ids: is_in_namespace.then(FxHashMap::default),
        })
    }

    pub fn describe(&self) -> Vec<EventDescription> {
        self.descriptions.clone()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.descriptors()
    }

    pub(super) fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        match enabled {
            true => self.events.iter().try_for_each(Event::enable),
            false => self.events.iter().rev().try_for_each(Event::disable),
        }
    }

    /// Empties the rings. The switches must be read after this and before [`Self::sift`], so that
    /// every thread that has begun to wait is known.
    pub(super) fn collect(&mut self) {
        self.rings
            .rings()
            .zip(&mut self.cpus)
            .for_each(|(ring, cpu)| ring.drain(&mut cpu.collected));
    }

    /// Keeps the newest `limit` bytes for each CPU of what concerns the `traced` threads, and says
    /// how many samples the kernel had no room for.
    pub(super) fn sift(&mut self, traced: &FxHashSet<u32>, limit: usize) -> u64 {
        if let Some(ids) = &mut self.stamped_ids {
            // A sample has both ids of the thread that was running.
            for record in self.cpus.iter().flat_map(|cpu| self.parser.records(&cpu.collected)) {
                if let Some(Sideband::Sample { scheduling: Some(sample), .. }) = record.content {
                    match record.id.tid {
                        tid @ 1.. if traced.contains(&tid) => ids.insert(sample.running, tid),
                        _ => ids.remove(&sample.running),
                    };
                }
            }
        }
        let is_traced = |tid| match &self.stamped_ids {
            Some(ids) => ids.contains_key(&tid),
            None => tid != 0 && traced.contains(&tid),
        };
        let mut lost = 0;
        for Cpu { collected, sieve, kept } in &mut self.cpus {
            for record in self.parser.records(collected) {
                if let Some(Sideband::Lost { records }) = record.content {
                    lost += records;
                }
                sieve.sift(&record, is_traced, self.stamped_ids.is_some(), kept);
            }
            collected.clear();
            kept.shrink_to(limit);
        }
        lost
    }

    pub(super) fn retain_threads(&mut self, is_known: impl Fn(u32) -> bool) {
        self.stamped_ids.iter_mut().for_each(|ids| ids.retain(|_, tid| is_known(*tid)));
    }

    /// Adds what is not written yet. If the next snapshot `will_repeat` it, it is kept.
    pub(super) fn release(&mut self, batch: &mut Batch, will_repeat: bool) {
        for Cpu { kept, .. } in &mut self.cpus {
            kept.forget_before(batch.since);
            kept.release(&mut batch.records, will_repeat);
            if !will_repeat {
                kept.shrink_to(0);
            }
        }
    }
}

fn is_in_pid_namespace() -> bool {
    const PROC_PID_INIT_INO: u64 = 0xefff_fffc;
    std::fs::metadata("/proc/self/ns/pid").is_ok_and(|file| file.ino() != PROC_PID_INIT_INO)
}
