//! Event attributes, which give each record's stamp and each sample its layout.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::format::sample;

const SAMPLE_ID_ALL: u64 = 1 << 18;

/// The parts of a `perf_event_attr` that decoding needs.
#[derive(Clone, Copy)]
pub struct Attr {
    pub pmu: u32,
    pub config: u64,
    sample_type: u64,
    flags: u64,
    user_registers: u64,
}

/// Who wrote a record, when and where. Fields that were not recorded are absent, or time 0.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub task: Option<Task>,
    pub time: u64,
    pub cpu: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

impl Task {
    /// What the kernel writes for a task that has already died.
    pub const UNKNOWN: Self = Self { pid: u32::MAX, tid: u32::MAX };

    pub fn read(fields: &mut Cursor) -> Option<Self> {
        Some(Self { pid: fields.u32()?, tid: fields.u32()? })
    }
}

impl Attr {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |offset| Cursor::at(bytes, offset)?.u64();
        Some(Self {
            pmu: Cursor(bytes).u32()?,
            config: word(8)?,
            sample_type: word(24)?,
            flags: word(40)?,
            user_registers: word(80).unwrap_or(0),
        })
    }

    fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// Reads those of `layout`'s one-word fields that this event records.
    fn read_stamp(&self, layout: &[u64], fields: &mut Cursor) -> Option<Stamp> {
        let mut stamp = Stamp::default();
        for &field in layout.iter().filter(|&&field| self.has(field)) {
            let mut word = Cursor(fields.bytes(8)?);
            match field {
                sample::TID => stamp.task = Task::read(&mut word),
                sample::TIME => stamp.time = word.u64()?,
                sample::CPU => stamp.cpu = word.u32().filter(|&cpu| cpu != u32::MAX),
                _ => {}
            }
        }
        Some(stamp)
    }

    fn trailer(&self, body: &[u8]) -> Option<Stamp> {
        use sample::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        const LAYOUT: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];
        if self.flags & SAMPLE_ID_ALL == 0 {
            return Some(Stamp::default());
        }
        let size = 8 * LAYOUT.iter().filter(|&&field| self.has(field)).count();
        self.read_stamp(&LAYOUT, &mut Cursor(&body[body.len().checked_sub(size)?..]))
    }

    /// A sample's stamp, and the chosen user registers if it has them.
    pub fn sample<const N: usize>(
        &self,
        body: &[u8],
        registers: [u32; N],
    ) -> Option<(Stamp, Option<[u64; N]>)> {
        use sample::{ADDR, CPU, ID, IDENTIFIER, IP, PERIOD, STREAM_ID, TID, TIME};
        let mut fields = Cursor(body);
        let layout = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
        let stamp = self.read_stamp(&layout, &mut fields)?;
        Some((stamp, self.read_registers(fields, registers)))
    }

    fn read_registers<const N: usize>(
        &self,
        mut fields: Cursor,
        wanted: [u32; N],
    ) -> Option<[u64; N]> {
        let in_the_way = sample::READ | sample::CALLCHAIN | sample::RAW | sample::BRANCH_STACK;
        if !self.has(sample::REGS_USER) || self.has(in_the_way) || fields.u64()? == 0 {
            return None;
        }
        let mut values = [0; N];
        for (value, register) in values.iter_mut().zip(wanted) {
            if self.user_registers >> register & 1 == 0 {
                return None;
            }
            let before = (self.user_registers & ((1 << register) - 1)).count_ones();
            *value = Cursor::at(fields.0, 8 * u64::from(before))?.u64()?;
        }
        Some(values)
    }
}

/// A file's attributes, of which there is at least one.
pub struct Attrs {
    list: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
}

impl Attrs {
    /// Takes each attribute with the bytes of its list of event ids.
    pub fn new(entries: Vec<(Attr, &[u8])>) -> Option<Self> {
        let mut by_id = FxHashMap::default();
        for (index, (_, ids)) in entries.iter().enumerate() {
            let mut ids = Cursor(ids);
            by_id.extend(std::iter::from_fn(|| ids.u64()).map(|id| (id, index)));
        }
        let list: Vec<Attr> = entries.into_iter().map(|(attr, _)| attr).collect();
        (!list.is_empty()).then_some(Self { list, by_id })
    }

    pub fn of_pmu(&self, pmu: u64) -> Option<&Attr> {
        self.list.iter().find(|attr| u64::from(attr.pmu) == pmu)
    }

    /// Without `IDENTIFIER` all events share one layout. Synthesised records have id 0.
    fn identified_by(&self, word: Option<&[u8; 8]>) -> &Attr {
        let id = word.filter(|_| self.list[0].has(sample::IDENTIFIER));
        let index = id.and_then(|id| self.by_id.get(&u64::from_le_bytes(*id)));
        &self.list[index.copied().unwrap_or(0)]
    }

    pub fn of_sample(&self, body: &[u8]) -> &Attr {
        self.identified_by(body.first_chunk())
    }

    /// The stamp at the end of any kernel record but a sample.
    pub fn stamp(&self, body: &[u8]) -> Option<Stamp> {
        self.identified_by(body.last_chunk()).trailer(body)
    }
}
