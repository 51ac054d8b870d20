//! Sideband records: what the kernel says about the traced tasks, beside the trace itself.

use std::ops::Range;

use super::attr::{Attrs, Stamp, Task};
use super::cursor::Cursor;
use super::format::{aux_flag, misc, record};

const PROT_EXEC: u32 = 4;
const KSYMBOL_UNREGISTER: u16 = 1;

pub struct Mmap<'a> {
    pub task: Task,
    pub address: u64,
    pub size: u64,
    pub offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<&'a [u8]>,
}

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
    /// The ring ran out of room after this many bytes.
    Truncated {
        ring_offset: u64,
    },
    /// The trace has holes, because this CPU cannot trace while it runs virtual machines.
    Partial,
    Lost {
        records: u64,
    },
    KernelSymbol {
        address: u64,
        size: u32,
        name: &'a [u8],
    },
    TextPoke {
        address: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    LostSamples(u64),
    Sample {
        event: usize,
        ip: u64,
        period: u64,
        body: Range<usize>,
    },
    Trigger {
        arguments: Option<[u64; 2]>,
    },
}

/// `None` for a record that is of no use here, or malformed.
pub fn parse<'a>(
    attrs: &Attrs,
    kind: u32,
    flags: u16,
    body: &'a [u8],
) -> Option<(Stamp, Sideband<'a>)> {
    let mut fields = Cursor(body);
    let sideband = match kind {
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
        record::AUX => match (fields.u64()?, fields.u64()?, fields.u64()?) {
            (offset, size, aux) if aux & aux_flag::TRUNCATED != 0 => {
                Sideband::Truncated { ring_offset: offset.checked_add(size)? }
            }
            (.., aux) if aux & aux_flag::PARTIAL != 0 => Sideband::Partial,
            _ => return None,
        },
        record::LOST => Sideband::Lost { records: Cursor::at(body, 8)?.u64()? },
        record::LOST_SAMPLES => Sideband::LostSamples(fields.u64()?),
        record::KSYMBOL => {
            let (address, size, _kind) = (fields.u64()?, fields.u32()?, fields.u16()?);
            if fields.u16()? & KSYMBOL_UNREGISTER != 0 {
                return None;
            }
            Sideband::KernelSymbol { address, size, name: fields.until_nul() }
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

fn parse_mmap(kind: u32, flags: u16, mut fields: Cursor) -> Option<Sideband> {
    let task = Task::read(&mut fields)?;
    let (address, size, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let mut build_id = None;
    let mut is_code = flags & misc::MMAP_DATA == 0;
    if kind == record::MMAP2 {
        let identity = fields.bytes(24)?;
        if flags & misc::MMAP_BUILD_ID != 0 {
            build_id = identity[4..].get(..identity[0].into()).filter(|id| !id.is_empty());
        }
        is_code = fields.u32()? & PROT_EXEC != 0;
        fields.u32()?;
    }
    let map = Mmap { task, address, size, offset, path: fields.until_nul(), build_id };
    match flags & misc::CPUMODE_MASK {
        misc::KERNEL => Some(Sideband::KernelMap(map)),
        misc::USER if is_code => Some(Sideband::UserMap(map)),
        _ => None,
    }
}
