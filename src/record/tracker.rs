//! Follows what a decoder needs besides the trace: mappings, threads and the kernel's code.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::attrs::{EventKind, ids_of};
use super::cpu_rings::{CpuRings, RingError, Wake};
use super::family::Family;
use super::inventory::Inventory;
use super::kernel::RunningKernel;
use super::sys::Event;
use super::{RecordError, Summary};
use crate::recording::write::{EventDescription, ProcessMapping, SampleId, Synthetic};
use crate::recording::{RingRecord, Sideband};

/// After lost records /proc is read again, but not more often than this.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Creator {
    pub pid: u32,
    pub tid: u32,
}

/// A change to the target that triggers, filters or inherited events must keep up with.
pub(super) enum TaskChange {
    Mapped {
        pid: u32,
        mapping: ProcessMapping,
    },
    /// The process ran `exec`, and has lost all its mappings.
    Replaced {
        pid: u32,
    },
    /// A new thread or process.
    Born {
        pid: u32,
        tid: u32,
        creator: Creator,
        time: u64,
    },
    Exited {
        tid: u32,
        time: u64,
    },
}

pub(super) struct Tracker {
    /// Each record wakes us, so that a file is opened and new kernel code read while they exist.
    rings: CpuRings,
    task_kind: EventKind,
    task_events: Vec<Event>,
    kernel_events: Vec<Event>,
    /// Set if whole CPUs are watched, and only these processes are wanted.
    family: Option<Family>,
    /// Records that were read, but wait until no older one can still turn up in another ring.
    unsettled: Vec<u8>,
    /// When records were lost, if /proc has not been read since.
    lost_at: Option<u64>,
    rescanned: Option<Instant>,
}

/// Whose mappings and threads are followed, and how.
#[derive(Clone, Copy)]
pub(super) enum Watch<'a> {
    Everything,
    /// These processes and their descendants, with one event for each CPU. It takes privileges.
    FromCpus(&'a [u32]),
    /// Those given to [`Tracker::open`], with an event for each CPU that every new thread inherits.
    Threads,
}

impl Tracker {
    pub fn new(cpus: &[u32], ring_size: u64, watch: Watch) -> Result<Self, RingError> {
        let rings = CpuRings::map(cpus, ring_size, Wake::OnEveryRecord)?;
        let is_inherited = matches!(watch, Watch::Threads);
        let task_kind = EventKind::mappings_and_threads().inherited(is_inherited);
        let task_events = if is_inherited { Vec::new() } else { rings.open(&task_kind, None)? };
        let family = match watch {
            Watch::FromCpus(pids) => Some(Family::new(pids)),
            Watch::Everything | Watch::Threads => None,
        };
        Ok(Self {
            rings,
            task_kind,
            task_events,
            kernel_events: Vec::new(),
            family,
            unsettled: Vec::new(),
            lost_at: None,
            rescanned: None,
        })
    }

    /// Opens any events that a thread and its descendants need. They stay open only if they are
    /// given to [`Tracker::keep`].
    pub fn open(&self, tid: u32) -> Result<Vec<Event>, RecordError> {
        if self.task_kind.attr.inherit() == 0 {
            return Ok(Vec::new());
        }
        self.rings.open(&self.task_kind, Some(tid))
    }

    pub fn keep(&mut self, events: Vec<Event>) {
        self.task_events.extend(events);
    }

    pub fn follow_kernel_code(&mut self) -> Result<(), RecordError> {
        self.kernel_events = self.rings.open(&EventKind::kernel_code_changes(), None)?;
        Ok(())
    }

    pub fn describe(&self) -> io::Result<Vec<EventDescription>> {
        let mut events = vec![self.task_kind.describe("dummy:u", ids_of(&self.task_events)?)];
        if !self.kernel_events.is_empty() {
            let ids = ids_of(&self.kernel_events)?;
            events.push(EventKind::kernel_code_changes().describe("dummy", ids));
        }
        Ok(events)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.descriptors()
    }

    /// Whether [`Tracker::drain`] has more to do, although no ring will ask for it.
    pub fn has_backlog(&self) -> bool {
        !self.unsettled.is_empty()
    }

    pub fn retain_processes(&mut self, is_known: impl Fn(u32) -> bool) {
        self.family.iter_mut().for_each(|family| family.retain(&is_known));
    }

    /// Takes in at least all that has happened before this call, and returns the changes among it,
    /// oldest first.
    pub fn drain(
        &mut self,
        inventory: &mut Inventory,
        summary: &mut Summary,
        kernel: Option<&RunningKernel>,
    ) -> Vec<TaskChange> {
        // A child's record can be in a ring that is read after the one where its FORK has yet to
        // come. A second pass finds every record that is older than the newest of the first.
        let (mut drained, parser) = (std::mem::take(&mut self.unsettled), self.task_kind.parser());
        self.rings.rings().for_each(|ring| ring.drain(&mut drained));
        let mut changes = Vec::new();
        if let Some(settled) = parser.records(&drained).map(|record| record.id.time).max() {
            self.rings.rings().for_each(|ring| ring.drain(&mut drained));
            let mut in_order = Vec::from_iter(parser.records(&drained));
            in_order.sort_by_key(|record| record.id.time);
            for record in in_order {
                if record.id.time > settled {
                    self.unsettled.extend(record.bytes);
                } else if self.family.as_mut().is_none_or(|family| family.admits(&record)) {
                    changes.extend(self.take_in(record, inventory, summary, kernel));
                }
            }
        }
        let may_rescan = self.rescanned.is_none_or(|last| last.elapsed() > RESCAN_INTERVAL);
        if let Some(time) = self.lost_at.take_if(|_| may_rescan) {
            let found = inventory.rescan(time).into_iter();
            changes.extend(found.map(|(pid, mapping)| TaskChange::Mapped { pid, mapping }));
            self.rescanned = Some(Instant::now());
        }
        changes
    }

    fn take_in(
        &mut self,
        RingRecord { bytes, id, content, .. }: RingRecord,
        inventory: &mut Inventory,
        summary: &mut Summary,
        kernel: Option<&RunningKernel>,
    ) -> Option<TaskChange> {
        let census = &mut inventory.census;
        let id_of = |pid, tid| SampleId { pid, tid, ..id };
        match content {
            Some(Sideband::UserMap(map)) => {
                let mapping = ProcessMapping::from(&map);
                inventory.note_mapping(id, &mapping);
                return Some(TaskChange::Mapped { pid: id.pid, mapping });
            }
            Some(Sideband::Name { task, name, is_exec }) => {
                census.note_name(id_of(task.pid, task.tid), name);
                if is_exec {
                    census.note_exec(id, bytes);
                    return Some(TaskChange::Replaced { pid: id.pid });
                }
            }
            Some(Sideband::Fork { child, parent, .. }) => {
                census.note_fork(id_of(parent.pid, parent.tid), id_of(child.pid, child.tid), bytes);
                let creator = Creator { pid: parent.pid, tid: parent.tid };
                return Some(TaskChange::Born {
                    pid: child.pid,
                    tid: child.tid,
                    creator,
                    time: id.time,
                });
            }
            Some(Sideband::Exit(task)) => {
                census.note_exit(id_of(task.pid, task.tid), bytes);
                return Some(TaskChange::Exited { tid: task.tid, time: id.time });
            }
            // The kernel announces a new BPF program by name only, so its code is read here.
            Some(Sideband::KernelSymbol { address, size, name, is_bpf: true }) => {
                let code = kernel.and_then(|kernel| kernel.read(address, size.into()));
                let with_code =
                    code.map(|code| Synthetic(id).new_kernel_code(name, address, &code));
                inventory.kernel_records.extend(with_code.as_deref().unwrap_or(bytes));
            }
            Some(Sideband::Lost { records }) => {
                summary.lost_records += records;
                inventory.note_loss(id.time, bytes);
                self.lost_at.get_or_insert(id.time);
            }
            _ if kernel.is_some() => inventory.kernel_records.extend(bytes),
            _ => {}
        }
        None
    }
}
