//! Replays the sideband in time order, to learn what happened around the trace.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attr::{Stamp, Task};
use super::fired_span::FiredSpan;
use super::pauses::Pauses;
use super::poll_hit::PollHit;
use super::sample::Sample;
use super::schedule::{Schedule, Switch};
use super::sideband::{Mmap, Sideband};
use super::spaces::{FileId, MappedFile, Mapping, SpaceId};
use super::stream::Source;
use super::tasks::{Tasks, ThreadId};
use super::wakeups::Wakeups;

/// Kernel code that was changed, or that appeared (with no old bytes).
pub struct Patch {
    pub time: u64,
    pub address: u64,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// A name for code that the kernel made while it ran: a BPF program or a trampoline.
#[derive(Clone)]
pub struct KernelSymbol {
    pub time: u64,
    pub address: u64,
    pub size: u32,
    pub name: String,
}

#[derive(Default)]
pub struct KernelHistory {
    /// A symbol and its address after KASLR.
    pub reference: Option<(String, u64)>,
    pub build_id: Option<Vec<u8>>,
    /// Where the modules were.
    pub modules: Vec<std::ops::Range<u64>>,
    /// In time order, as are the symbols.
    pub patches: Vec<Patch>,
    pub symbols: Vec<KernelSymbol>,
}

/// A hit of the breakpoint that asked for a snapshot.
pub struct Trigger {
    pub time: u64,
    pub thread: ThreadId,
    pub arguments: Option<[u64; 2]>,
    pub span: Option<FiredSpan>,
}

/// In a trace without timestamps: who runs from this byte of its stream on, and in which program.
pub struct Resident {
    pub since: u64,
    pub thread: ThreadId,
    pub space: SpaceId,
}

#[derive(Default)]
pub struct History {
    pub tasks: Tasks,
    pub schedule: Schedule,
    pub wakeups: Wakeups,
    /// Empty if the trace has timestamps. Each list is in order, and starts at 0.
    pub residents: BTreeMap<Source, Vec<Resident>>,
    pub kernel: KernelHistory,
    pub pauses: Pauses,
    pub triggers: Vec<Trigger>,
    /// In time order.
    pub polls: Vec<PollHit>,
    /// The addresses of the recorder's breakpoints, in any process.
    pub breakpoints: FxHashSet<u64>,
    /// In time order.
    pub samples: Vec<Sample>,
    pub(super) lost_samples: u64,
    pub(super) throttles: u64,
    pub(super) truncations: Vec<(Stamp, u64)>,
    pub(super) lost_records: u64,
    pub(super) is_partial: bool,
    pub(super) is_gated: bool,
    pub(super) elsewhere_ns: u64,
    file_ids: FxHashMap<MappedFile, FileId>,
    traces_kernel: bool,
}

type BuildIds<'a> = FxHashMap<&'a [u8], &'a [u8]>;

impl History {
    pub(super) fn replay<'a>(
        sideband: impl Iterator<Item = (Stamp, Sideband<'a>)>,
        build_ids: &BuildIds,
        traces_kernel: bool,
    ) -> Self {
        let mut history = Self { traces_kernel, ..Self::default() };
        for (stamp, record) in sideband {
            history.apply(stamp, record, build_ids);
        }
        history
    }

    /// In the order in which they ended.
    pub fn fired_spans(&self) -> impl Iterator<Item = &FiredSpan> {
        self.triggers.iter().filter_map(|trigger| trigger.span.as_ref())
    }

    /// Makes `residents` stand in for the records' times, which mean nothing to this stream.
    pub fn settle(&mut self, source: Source, residents: Vec<Resident>) {
        if let Source::Cpu(cpu) = source {
            let switch = |&Resident { since, thread, .. }: &Resident| Switch {
                left: since,
                arrived: since,
                thread,
            };
            self.schedule.replace_switches(cpu, residents.iter().map(switch).collect());
        }
        self.residents.insert(source, residents);
    }

    /// Past these, ids would no longer fit where they are packed, or look-ups would crawl.
    pub(super) fn exceeded_limit(&self) -> Option<String> {
        let counts = [
            (self.tasks.ids().len(), 50_000_000, "threads"),
            (self.tasks.spaces.files.len(), 500_000, "mapped files"),
            (self.tasks.spaces.mapping_count(), 10_000_000, "mappings"),
        ];
        let (count, limit, what) = counts.into_iter().find(|(count, limit, _)| count > limit)?;
        Some(format!(
            "it has {count} {what}, and the limit is {limit}; record fewer processes, or for less time"
        ))
    }

    fn apply(&mut self, stamp: Stamp, record: Sideband, build_ids: &BuildIds) {
        let Stamp { time, cpu, .. } = stamp;
        match record {
            Sideband::UserMap(map) => {
                let thread = self.tasks.thread(map.task, None);
                let file = MappedFile {
                    path: OsStr::from_bytes(map.path).into(),
                    build_id: map
                        .build_id
                        .or_else(|| build_ids.get(map.path).copied())
                        .map(<[u8]>::to_vec),
                };
                self.map(
                    time,
                    thread,
                    file,
                    map.address..map.address.saturating_add(map.size),
                    map.offset,
                );
            }
            Sideband::KernelMap(map) => self.map_kernel(&map, build_ids),
            Sideband::Name { task, name, is_exec } => {
                let thread = self.tasks.thread(task, None);
                self.tasks.rename(thread, name);
                if is_exec {
                    self.tasks.exec(time, thread);
                }
            }
            Sideband::Fork { child, existed: true, .. } => {
                self.tasks.thread(child, None);
            }
            // A thread's own events end with it, so no record says that it left its CPU. The next
            // thread's trace in the kernel begins before the record that says that it arrived.
            Sideband::Exit(task) => {
                let thread = self.tasks.thread(task, None);
                if self.traces_kernel {
                    self.schedule.vacate(time, cpu, thread);
                }
            }
            Sideband::Fork { child, parent, .. } => self.tasks.fork(time, parent, child),
            Sideband::TraceStart(task) => {
                let thread = self.running(Some(task), cpu);
                if self.schedule.occupant(cpu) != Some(thread) {
                    self.schedule.assign(time, cpu, thread);
                }
            }
            Sideband::SwitchIn { previous } => {
                if let Some(previous) = previous.filter(|_| self.schedule.occupant(cpu).is_none()) {
                    let previous = self.running(Some(previous), cpu);
                    self.schedule.assign(time, cpu, previous);
                }
                let thread = self.running(stamp.task, cpu);
                self.schedule.assign(time, cpu, thread);
                self.schedule.arrive(time, cpu, thread);
            }
            Sideband::SwitchOut { next, preempted } => {
                let thread = self.running(stamp.task, cpu);
                self.schedule.leave(time, cpu, thread, preempted);
                if let Some(next) = next {
                    let next = self.tasks.thread(next, cpu);
                    self.schedule.assign(time, cpu, next);
                }
            }
            Sideband::TraceLoss { truncated_at, has_holes } => {
                self.truncations.extend(truncated_at.map(|offset| (stamp, offset)));
                self.is_partial |= has_holes;
            }
            Sideband::RanElsewhere(time) => self.elsewhere_ns = time,
            Sideband::Stopped => self.pauses.stop(time),
            Sideband::Started { began } => self.pauses.start(began, time),
            Sideband::Lost { records } => {
                self.lost_records = self.lost_records.saturating_add(records)
            }
            Sideband::KernelSymbol { address, size, name, .. } => {
                let name = String::from_utf8_lossy(name).into_owned();
                self.kernel.symbols.push(KernelSymbol { time, address, size, name });
            }
            Sideband::TextPoke { address, old, new } => {
                self.kernel.patches.push(Patch {
                    time,
                    address,
                    old: old.to_vec(),
                    new: new.to_vec(),
                });
            }
            Sideband::LostSamples(count) => {
                self.lost_samples = self.lost_samples.saturating_add(count)
            }
            Sideband::Throttle => self.throttles += 1,
            Sideband::Sample { event, ip, period, body, scheduling } => {
                if let Some(scheduling) = &scheduling {
                    self.wakeups.add(stamp, scheduling, &self.tasks);
                    if !scheduling.is_sample {
                        return;
                    }
                }
                let thread = self.running(stamp.task, cpu);
                self.samples.push(Sample { time, thread, cpu, event, ip, period, body });
            }
            Sideband::Gated => self.is_gated = true,
            Sideband::Breakpoint(address) => drop(self.breakpoints.insert(address)),
            Sideband::Trigger { address, arguments: Some(arguments), span }
                if span == PollHit::KIND.to_le_bytes() =>
            {
                let thread = self.running(stamp.task, cpu);
                self.polls.push(PollHit { time, thread, address, arguments });
            }
            Sideband::Trigger { arguments, span, .. } => {
                let thread = self.running(stamp.task, cpu);
                let span = FiredSpan::parse(span, thread, time);
                self.triggers.push(Trigger { time, thread, arguments, span });
            }
        }
    }

    /// The thread that wrote a record. A dying task has no tid left, but it is still on its CPU.
    fn running(&mut self, task: Option<Task>, cpu: Option<u32>) -> ThreadId {
        match task.filter(|task| task.tid != Task::UNKNOWN.tid) {
            Some(task) => self.tasks.thread(task, cpu),
            None => self
                .schedule
                .occupant(cpu)
                .unwrap_or_else(|| self.tasks.thread(Task::UNKNOWN, None)),
        }
    }

    pub(super) fn map(
        &mut self,
        time: u64,
        thread: ThreadId,
        file: MappedFile,
        addresses: std::ops::Range<u64>,
        offset: u64,
    ) {
        let files = &mut self.tasks.spaces.files;
        let file = *self.file_ids.entry(file).or_insert_with_key(|file| {
            files.push(file.clone());
            FileId(files.len() as u32 - 1)
        });
        let (space, _) = self.tasks.space_at(thread, time);
        self.tasks.spaces.map(space, Mapping { addresses, file, offset, time });
    }

    fn map_kernel(&mut self, map: &Mmap, build_ids: &BuildIds) {
        const KERNEL: &[u8] = b"[kernel.kallsyms]";
        if let Some(symbol) = map.path.strip_prefix(KERNEL) {
            self.kernel.reference =
                Some((String::from_utf8_lossy(symbol).into_owned(), map.offset));
            self.kernel.build_id =
                map.build_id.or_else(|| build_ids.get(KERNEL).copied()).map(<[u8]>::to_vec);
        } else if map.path.starts_with(b"[") || memchr::memmem::find(map.path, b".ko").is_some() {
            self.kernel.modules.push(map.address..map.address.saturating_add(map.size));
        }
    }
}
