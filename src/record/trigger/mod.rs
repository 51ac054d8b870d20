//! Triggers: hardware breakpoints, which patch no code and cost nothing until they are hit.

mod breakpoints;
mod judge;
mod probes;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::attrs::EventKind;
use super::cpu_rings::CpuRings;
use super::tracker::TaskChange;
use super::{Notice, Observer, RecordError, SnapshotCause, Summary, procfs};
use crate::recording::Sideband;
use crate::recording::write::{EventDescription, SampleId, Synthetic};
use breakpoints::Breakpoints;
pub(super) use breakpoints::Reach;
pub(super) use judge::Purposes;
use judge::{HitOutcome, Judge};
use probes::Probe;
pub(super) use probes::Probes;

/// Breakpoints come and go after the file's header is written, so all hits are filed under one id,
/// far above any that the kernel hands out.
const RECORDED_EVENT_ID: u64 = 1 << 62;
/// A ring with less room than this may have dropped a hit.
const LOSS_MARGIN: usize = 256;

#[derive(Clone, Copy)]
struct BreakpointSample {
    id: SampleId,
    address: u64,
    arguments: [u64; 2],
    /// The ring filled up after this sample, so later hits may be missing.
    precedes_loss: bool,
}

/// A hit that fired.
pub(super) struct Hit {
    sample: BreakpointSample,
    name: String,
    pub span: Option<Duration>,
}

impl Hit {
    pub fn moment(&self) -> SampleId {
        self.sample.id
    }

    pub fn record(&self) -> Vec<u8> {
        let id = SampleId { event: RECORDED_EVENT_ID, ..self.sample.id };
        Synthetic(id).trigger_hit(self.sample.address, self.sample.arguments)
    }

    pub fn cause(&self) -> SnapshotCause {
        let BreakpointSample { id, arguments, .. } = self.sample;
        SnapshotCause::Trigger { name: self.name.clone(), tid: id.tid, arguments, span: self.span }
    }
}

pub(super) struct Triggers {
    rings: CpuRings,
    probes: Vec<Probe>,
    breakpoints: Breakpoints,
    judge: Judge,
    /// Hits that were read, but wait until no older one can still turn up in another ring.
    unjudged: Vec<BreakpointSample>,
    /// Arming a breakpoint polls its ring, which can consume the wake-up for a hit.
    may_have_missed_wakeup: bool,
}

impl Triggers {
    /// The breakpoints start disabled.
    pub fn new(rings: CpuRings, probes: Probes, reach: Reach, slower_than: Duration) -> Self {
        Self {
            rings,
            probes: probes.0,
            breakpoints: Breakpoints::new(reach),
            judge: Judge::new(slower_than),
            unjudged: Vec::new(),
            may_have_missed_wakeup: false,
        }
    }

    pub fn describe() -> EventDescription {
        EventKind::breakpoint(0).describe("trigger", vec![RECORDED_EVENT_ID])
    }

    /// Arms the probes in what these processes have mapped now.
    pub fn arm(&mut self, pids: &[u32], observer: &mut dyn Observer) -> Result<(), RecordError> {
        for &pid in pids {
            for mapping in procfs::executable_mappings(pid) {
                for probe in self.probes.iter().enumerate() {
                    self.breakpoints.follow_mapping(probe, pid, &mapping, &self.rings)?;
                }
            }
        }
        for (index, Probe { site, .. }) in self.probes.iter().enumerate() {
            if let Some(binary) =
                site.binary.as_ref().filter(|_| !self.breakpoints.has_armed(index))
            {
                let (name, file) = (site.name.clone(), binary.path.clone());
                observer.notice(Notice::TriggerWaits { name, file });
            }
        }
        Ok(())
    }

    /// A failure here costs one trigger in one process, so the recording goes on.
    pub fn follow(&mut self, change: &TaskChange, observer: &mut dyn Observer) {
        let (pid, mapping) = match change {
            TaskChange::Mapped { pid, mapping } => (*pid, mapping),
            TaskChange::Replaced { pid } => return self.breakpoints.note_exec(*pid),
            TaskChange::Born { .. } => return,
        };
        self.may_have_missed_wakeup = true;
        for probe in self.probes.iter().enumerate() {
            if let Err(error) = self.breakpoints.follow_mapping(probe, pid, mapping, &self.rings) {
                observer.notice(Notice::TriggerNotArmed { name: probe.1.site.name.clone(), error });
            }
        }
    }

    /// Enabling starts afresh: hits and open spans from before are dropped. False if nothing changed.
    pub fn set_enabled(&mut self, enabled: bool) -> Result<bool, RecordError> {
        if enabled == self.breakpoints.is_enabled() {
            return Ok(false);
        }
        if enabled {
            self.rings.rings().for_each(|ring| ring.drain(&mut Vec::new()));
            self.judge.forget_open_spans();
        }
        self.unjudged.clear();
        self.breakpoints.set_enabled(enabled).map(|()| true)
    }

    /// Brings any breakpoint that has missed the last switch into line.
    pub fn switch_again(&mut self) -> Result<(), RecordError> {
        self.breakpoints.set_enabled(self.breakpoints.is_enabled())
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.descriptors()
    }

    /// Whether [`Triggers::take_hit`] has more to do, although no ring will ask for it.
    pub fn has_backlog(&self) -> bool {
        self.may_have_missed_wakeup || !self.unjudged.is_empty()
    }

    /// The earliest hit that fires. Those right behind it would only repeat its snapshot.
    pub fn take_hit(&mut self, summary: &mut Summary) -> Option<Hit> {
        self.may_have_missed_wakeup = false;
        if !self.breakpoints.is_enabled() {
            return None;
        }
        // A thread may have left an earlier hit in a ring that was read a moment too soon. A second
        // pass finds every hit that is older than the newest of the first.
        self.collect(summary);
        let complete_until = self.unjudged.iter().map(|sample| sample.id.time).max()?;
        self.collect(summary);
        self.unjudged.sort_by_key(|sample| sample.id.time);
        let complete = self.unjudged.partition_point(|sample| sample.id.time <= complete_until);
        self.unjudged.drain(..complete).find_map(|sample| {
            let probe = &self.probes[self.breakpoints.probe_of_event(sample.id.event)?];
            let verdict = self.judge.judge(probe.purposes, sample.id.tid, sample.id.time);
            if sample.precedes_loss {
                self.judge.forget_open_spans();
            }
            let span = match verdict {
                HitOutcome::Ignore => return None,
                HitOutcome::Fire => None,
                HitOutcome::SlowSpan(span) => Some(span),
            };
            Some(Hit { sample, name: probe.site.name.clone(), span })
        })
    }

    fn collect(&mut self, summary: &mut Summary) {
        let (parser, mut drained) = (EventKind::breakpoint(0).parser(), Vec::new());
        for ring in self.rings.rings() {
            drained.clear();
            ring.drain(&mut drained);
            for record in parser.records(&drained) {
                match record.content {
                    Some(Sideband::Trigger { address, arguments }) => {
                        self.unjudged.push(BreakpointSample {
                            id: record.id,
                            address,
                            arguments: arguments.unwrap_or_default(),
                            precedes_loss: false,
                        })
                    }
                    Some(Sideband::Lost { records }) => summary.lost_trigger_hits += records,
                    _ => {}
                }
            }
            if let Some(last) = self.unjudged.last_mut() {
                last.precedes_loss |= drained.len() + LOSS_MARGIN > ring.data_size();
            }
        }
    }
}
