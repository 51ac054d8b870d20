//! Follows what a decoder needs besides the trace: mappings, threads and the kernel's code.

use std::io;
use std::os::fd::BorrowedFd;

use super::attrs::{EventKind, ids_of};
use super::cpu_rings::{CpuRings, RingError, Wake};
use super::destination::Destination;
use super::family::Family;
use super::image_saver::ImageSaver;
use super::kernel::RunningKernel;
use super::sys::Event;
use super::{RecordError, procfs};
use crate::recording::write::{DataFile, EventDescription, ProcessMapping, Synthetic};
use crate::recording::{RingRecord, Sideband};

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
        Ok(Self { rings, task_kind, task_events, kernel_events: Vec::new(), family })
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

    /// Writes out the new records, and returns the changes among them, oldest first.
    pub fn drain(
        &mut self,
        Destination { file, images, summary }: &mut Destination,
        kernel: Option<&RunningKernel>,
    ) -> io::Result<Vec<TaskChange>> {
        let undecided = self.family.as_mut().map(Family::take_undecided).unwrap_or_default();
        let mut drained = Vec::new();
        self.rings.rings().for_each(|ring| ring.drain(&mut drained));
        let parser = self.task_kind.parser();
        let mut in_order = Vec::from_iter(parser.records(&undecided).map(|record| (record, true)));
        in_order.extend(parser.records(&drained).map(|record| (record, false)));
        in_order.sort_by_key(|(record, _)| record.id.time);
        if let Some(family) = &mut self.family {
            in_order.retain(|(record, is_old)| family.admits(record, *is_old));
        }

        let mut changes = Vec::new();
        for (RingRecord { bytes, id, content, .. }, _) in in_order {
            let mut replacement = None;
            match content {
                Some(Sideband::UserMap(map)) => {
                    let (pid, mapping) = (id.pid, ProcessMapping::from(&map));
                    replacement = Some(Synthetic(id).mapping(&mapping, images.note(pid, &mapping)));
                    changes.push(TaskChange::Mapped { pid, mapping });
                }
                Some(Sideband::Name { is_exec: true, .. }) => {
                    changes.push(TaskChange::Replaced { pid: id.pid });
                }
                Some(Sideband::Fork { child, parent, .. }) => changes.push(TaskChange::Born {
                    tid: child.tid,
                    creator: Creator { pid: parent.pid, tid: parent.tid },
                    time: id.time,
                }),
                Some(Sideband::Exit(task)) => {
                    changes.push(TaskChange::Exited { tid: task.tid, time: id.time });
                }
                // The kernel announces a new BPF program by name only, so its code is read here.
                Some(Sideband::KernelSymbol { address, size, name, is_bpf: true }) => {
                    let code = kernel.and_then(|kernel| kernel.read(address, size.into()));
                    replacement =
                        code.map(|code| Synthetic(id).new_kernel_code(name, address, &code));
                }
                Some(Sideband::Lost { records }) => summary.lost_records += records,
                _ => {}
            }
            file.append(replacement.as_deref().unwrap_or(bytes))?;
        }
        Ok(changes)
    }
}

/// Records the threads that a process had before its events were opened.
pub(super) fn write_existing_threads(pid: u32, file: &mut DataFile) -> io::Result<()> {
    let parent = procfs::status(pid).map_or(0, |status| status.parent);
    let others = procfs::threads(pid).into_iter().filter(|&tid| tid != pid);
    for tid in [pid].into_iter().chain(others) {
        if let Some(name) = procfs::thread_name(pid, tid) {
            let thread = Synthetic::at_start(pid, tid);
            file.append(&thread.existing_thread(if tid == pid { parent } else { pid }))?;
            file.append(&thread.thread_name(&name))?;
        }
    }
    Ok(())
}

pub(super) fn write_existing_mappings(
    pid: u32,
    file: &mut DataFile,
    images: &mut ImageSaver,
) -> io::Result<()> {
    procfs::executable_mappings(pid).iter().try_for_each(|mapping| {
        file.append(&Synthetic::at_start(pid, pid).mapping(mapping, images.note(pid, mapping)))
    })
}
