//! Sideband records: what the kernel says about the traced tasks, beside the trace itself.

use std::ops::Range;

use super::attr::{Attrs, Stamp, Task};
use super::cursor::Cursor;
use super::format::{TYPE_BREAKPOINT, aux_flag, misc, record, register, sample};
use super::framing::Record;
use super::sample::Fields;
use super::scheduling::{Scheduling, SchedulingLayout};

const PROT_EXEC: u32 = 4;
const KSYMBOL_TYPE_BPF: u16 = 1;
const KSYMBOL_UNREGISTER: u16 = 1;

#[cfg_attr(not(recorder), expect(dead_code, reason = "only the recorder needs every field"))]
pub struct Mmap<'a> {
    pub task: Task,
    pub address: u64,
    pub size: u64,
    pub offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<&'a [u8]>,
    /// Major and minor. Like the inode, zero in a record that has a build id instead.
    pub device: (u32, u32),
    pub inode: u64,
    pub protection: u32,
    pub flags: u32,
}

#[cfg_attr(not(recorder), expect(dead_code, reason = "only the recorder needs every field"))]
pub enum Sideband<'a> {
    UserMap(Mmap<'a>),
    KernelMap(Mmap<'a>),
    Name {
        task: Task,
        name: &'a [u8],
        is_exec: bool,
    },
    /// `existed` marks a record that was made up for a task that was already running.
    Fork {
        child: Task,
        parent: Task,
        existed: bool,
    },
    Exit(Task),
    TraceStart(Task),
    SwitchIn {
        previous: Option<Task>,
    },
    SwitchOut {
        next: Option<Task>,
        preempted: bool,
    },
    /// An AUX record that reports missing trace.
    TraceLoss {
        /// The ring ran out of room after this many bytes.
        truncated_at: Option<u64>,
        /// This CPU cannot trace while it runs virtual machines, and it ran one.
        has_holes: bool,
    },
    /// Our recorder began to stop the trace.
    Stopped,
    /// It had started the trace, which it began to do at the time `began`.
    Started {
        began: u64,
    },
    /// The target ran for so many nanoseconds on CPUs that our recorder did not watch.
    RanElsewhere(u64),
    Lost {
        records: u64,
    },
    KernelSymbol {
        address: u64,
        size: u32,
        is_bpf: bool,
        name: &'a [u8],
    },
    TextPoke {
        address: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    LostSamples(u64),
    /// The kernel stops sampling until its next tick.
    Throttle,
    Sample {
        event: usize,
        ip: u64,
        period: u64,
        body: Range<usize>,
        scheduling: Option<Scheduling<'a>>,
    },
    Trigger {
        address: u64,
        arguments: Option<[u64; 2]>,
        span: &'a [u8],
    },
    /// Our recorder had a breakpoint at this address.
    Breakpoint(u64),
    /// It had the kernel resume and pause the trace at breakpoints.
    Gated,
}

/// `None` for a record that is of no use here, or malformed.
pub fn parse<'a>(attrs: &Attrs, record: &Record<'a>) -> Option<(Stamp, Sideband<'a>)> {
    let &Record { kind, flags, body, .. } = record;
    let mut fields = Cursor(body);
    let sideband = match kind {
        record::SAMPLE => return parse_sample(attrs, record),
        record::MMAP | record::MMAP2 => parse_mmap(kind, flags, fields)?,
        record::COMM => Sideband::Name {
            task: Task::read(&mut fields)?,
            name: fields.until_nul(),
            is_exec: flags & misc::COMM_EXEC != 0,
        },
        record::FORK | record::EXIT => {
            let (pid, parent_pid) = (fields.u32()?, fields.u32()?);
            let child = Task { pid, tid: fields.u32()? };
            let parent = Task { pid: parent_pid, tid: fields.u32()? };
            if kind == record::EXIT {
                Sideband::Exit(child)
            } else {
                Sideband::Fork { child, parent, existed: flags & misc::FORK_EXEC != 0 }
            }
        }
        record::ITRACE_START => Sideband::TraceStart(Task::read(&mut fields)?),
        record::SWITCH | record::SWITCH_CPU_WIDE => {
            let other = Task::read(&mut fields).filter(|_| kind == record::SWITCH_CPU_WIDE);
            if flags & misc::SWITCH_OUT == 0 {
                Sideband::SwitchIn { previous: other }
            } else {
                Sideband::SwitchOut {
                    next: other,
                    preempted: flags & misc::SWITCH_OUT_PREEMPT != 0,
                }
            }
        }
        record::AUX => {
            let (offset, size, aux) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let truncated_at = offset.checked_add(size).filter(|_| aux & aux_flag::TRUNCATED != 0);
            let has_holes = aux & aux_flag::PARTIAL != 0;
            match aux {
                aux_flag::RAN_ELSEWHERE => Sideband::RanElsewhere(offset),
                aux_flag::BREAKPOINT => Sideband::Breakpoint(offset),
                aux_flag::GATED => Sideband::Gated,
                aux_flag::STOPPED => Sideband::Stopped,
                aux_flag::STARTED => Sideband::Started { began: offset },
                _ => (truncated_at.is_some() || has_holes)
                    .then_some(Sideband::TraceLoss { truncated_at, has_holes })?,
            }
        }
        record::LOST => Sideband::Lost { records: Cursor::at(body, 8)?.u64()? },
        record::LOST_SAMPLES => Sideband::LostSamples(fields.u64()?),
        record::THROTTLE => Sideband::Throttle,
        record::KSYMBOL => {
            let (address, size, kind) = (fields.u64()?, fields.u32()?, fields.u16()?);
            if fields.u16()? & KSYMBOL_UNREGISTER != 0 {
                return None;
            }
            Sideband::KernelSymbol {
                address,
                size,
                is_bpf: kind == KSYMBOL_TYPE_BPF,
                name: fields.until_nul(),
            }
        }
        record::TEXT_POKE => {
            let (address, old, new) = (fields.u64()?, fields.u16()?, fields.u16()?);
            Sideband::TextPoke {
                address,
                old: fields.bytes(old.into())?,
                new: fields.bytes(new.into())?,
            }
        }
        _ => return None,
    };
    Some((attrs.stamp(body)?, sideband))
}

fn parse_sample<'a>(attrs: &Attrs, record: &Record<'a>) -> Option<(Stamp, Sideband<'a>)> {
    let event = attrs.index_of(attrs.id_of_sample(record.body));
    let fields = Fields::parse(&attrs.list[event], record.body)?;
    let sideband = if attrs.list[event].pmu == TYPE_BREAKPOINT {
        let arguments = fields.register(register::DI).zip(fields.register(register::SI));
        Sideband::Trigger {
            address: fields.ip,
            arguments: arguments.map(Into::into),
            span: fields.raw,
        }
    } else {
        let body = record.offset..record.offset + record.body.len();
        let attr = &attrs.list[event];
        // `record` takes no period with the tracepoints that it adds by itself.
        let read = |layout: &SchedulingLayout| layout.read(fields.raw, attr.has(sample::PERIOD));
        let scheduling = attr.scheduling.as_ref().and_then(read);
        Sideband::Sample { event, ip: fields.ip, period: fields.period, body, scheduling }
    };
    Some((fields.stamp, sideband))
}

fn parse_mmap(kind: u32, misc_flags: u16, mut fields: Cursor) -> Option<Sideband> {
    let task = Task::read(&mut fields)?;
    let (address, size, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let (mut build_id, mut device, mut inode) = (None, (0, 0), 0);
    let (mut protection, mut flags) =
        (if misc_flags & misc::MMAP_DATA == 0 { PROT_EXEC } else { 0 }, 0);
    if kind == record::MMAP2 {
        let mut identity = Cursor(fields.bytes(24)?);
        if misc_flags & misc::MMAP_BUILD_ID != 0 {
            let length = identity.bytes(4)?[0];
            build_id = identity.bytes(length.into()).filter(|id| !id.is_empty());
        } else {
            (device, inode) = ((identity.u32()?, identity.u32()?), identity.u64()?);
        }
        (protection, flags) = (fields.u32()?, fields.u32()?);
    }
    let path = fields.until_nul();
    let map =
        Mmap { task, address, size, offset, path, build_id, device, inode, protection, flags };
    match misc_flags & misc::CPUMODE_MASK {
        misc::KERNEL => Some(Sideband::KernelMap(map)),
        misc::USER if protection & PROT_EXEC != 0 => Some(Sideband::UserMap(map)),
        _ => None,
    }
}
