//! Sample records: where a thread was when a counter overflowed, and what else the event asked for.

use std::ops::Range;

use super::attr::{Attr, Stamp};
use super::cursor::Cursor;
use super::format::sample;
use super::tasks::ThreadId;

pub struct Sample {
    pub time: u64,
    pub thread: ThreadId,
    pub cpu: Option<u32>,
    /// An index into the attributes.
    pub event: usize,
    pub ip: u64,
    /// How many events it stands for.
    pub period: u64,
    /// Where the record's body is in the file.
    pub body: Range<usize>,
}

/// What was not recorded is empty.
#[derive(Default)]
pub struct Fields<'a> {
    pub stamp: Stamp,
    pub ip: u64,
    pub period: u64,
    call_chain: &'a [u8],
    /// A tracepoint's fields.
    pub raw: &'a [u8],
    branches: &'a [u8],
    /// Which of the CPU's branch registers held the newest entry.
    pub newest_branch: Option<u64>,
    registers: (u64, &'a [u8]),
    /// User memory, from the stack pointer up.
    pub stack: &'a [u8],
    /// The room that the kernel set aside for `stack`, which starts it.
    pub(super) stack_room: &'a [u8],
    /// The last of the Intel PT trace.
    pub trace: &'a [u8],
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let mut rest = Cursor(bytes);
    std::iter::from_fn(move || rest.u64())
}

const BRANCH_SIZE: u64 = 24;
const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_HW_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

impl<'a> Fields<'a> {
    /// `None` if even the fields of a fixed size are cut short.
    pub fn parse(attr: &Attr, body: &'a [u8]) -> Option<Self> {
        use sample::{ADDR, CPU, ID, IDENTIFIER, IP, PERIOD, STREAM_ID, TID, TIME};
        let mut rest = Cursor(body);
        attr.read_stamp(&[IDENTIFIER], &mut rest)?;
        let ip = if attr.has(IP) { rest.u64()? } else { 0 };
        let stamp = attr.read_stamp(&[TID, TIME, ADDR, ID, STREAM_ID, CPU], &mut rest)?;
        let period = if attr.has(PERIOD) { rest.u64()? } else { attr.period() };
        let mut fields = Self { stamp, ip, period, ..Self::default() };
        fields.read_lists(attr, rest);
        Some(fields)
    }

    fn read_lists(&mut self, attr: &Attr, mut rest: Cursor<'a>) -> Option<()> {
        if attr.has(sample::READ) {
            skip_counts(attr.read_format, &mut rest)?;
        }
        if attr.has(sample::CALLCHAIN) {
            self.call_chain = rest.list(8)?;
        }
        if attr.has(sample::RAW) {
            let size = rest.u32()?;
            self.raw = rest.bytes(size.into())?;
        }
        if attr.has(sample::BRANCH_STACK) {
            let (count, wants) = (rest.u64()?, |flag| attr.branch_sample_type & flag != 0);
            self.newest_branch = if wants(BRANCH_HW_INDEX) { Some(rest.u64()?) } else { None };
            let branches = rest.bytes(count.checked_mul(BRANCH_SIZE)?)?;
            self.branches = if wants(BRANCH_CALL_STACK) { branches } else { &[] };
            rest.bytes(if wants(BRANCH_COUNTERS) { 8 * count } else { 0 })?;
        }
        if attr.has(sample::REGS_USER) {
            self.registers = (attr.user_registers, read_registers(attr.user_registers, &mut rest)?);
        }
        if attr.has(sample::STACK_USER) {
            self.stack_room = rest.list(1)?;
            let used = if self.stack_room.is_empty() { 0 } else { rest.u64()? };
            self.stack = Cursor(self.stack_room).bytes(used)?;
        }
        attr.read_stamp(
            &[sample::WEIGHT | sample::WEIGHT_STRUCT, sample::DATA_SRC, sample::TRANSACTION],
            &mut rest,
        )?;
        if attr.has(sample::REGS_INTR) {
            read_registers(attr.interrupt_registers, &mut rest)?;
        }
        let unused =
            [sample::PHYS_ADDR, sample::CGROUP, sample::DATA_PAGE_SIZE, sample::CODE_PAGE_SIZE];
        attr.read_stamp(&unused, &mut rest)?;
        if attr.has(sample::AUX) {
            self.trace = rest.list(1)?;
        }
        Some(())
    }

    /// A user register, by perf's number.
    pub fn register(&self, number: u32) -> Option<u64> {
        let (mask, values) = self.registers;
        let before = (mask & ((1 << number) - 1)).count_ones();
        words(values).nth(before as usize).filter(|_| mask >> number & 1 != 0)
    }

    /// The kernel's walk of the stacks, innermost first, without its context markers.
    pub fn call_chain(&self) -> impl Iterator<Item = u64> {
        const FIRST_MARKER: u64 = -4095_i64 as u64;
        words(self.call_chain).filter(|&address| address < FIRST_MARKER)
    }

    /// The calls that the CPU's branch registers hold open, innermost first, as source and target.
    pub fn open_calls(&self) -> Vec<(u64, u64)> {
        let entries = self.branches.chunks_exact(BRANCH_SIZE as usize).map(Cursor);
        entries.filter_map(|mut entry| Some((entry.u64()?, entry.u64()?))).collect()
    }
}

fn read_registers<'a>(mask: u64, rest: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let has_any = rest.u64()? != 0;
    rest.bytes(if has_any { 8 * u64::from(mask.count_ones()) } else { 0 })
}

fn skip_counts(format: u64, rest: &mut Cursor) -> Option<()> {
    const TIMES: u64 = 1 | 2;
    const GROUP: u64 = 8;
    const ID_AND_LOST: u64 = 4 | 16;
    let events = if format & GROUP == 0 { 1 } else { rest.u64()? };
    let size = |fields: u64| 8 * u64::from((format & fields).count_ones());
    rest.bytes(size(TIMES))?;
    rest.bytes(events.checked_mul(8 + size(ID_AND_LOST))?).map(drop)
}
