//! Event attributes, which give each record's stamp and each sample its layout.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::event_names;
use super::format::{TYPE_TRACEPOINT, TYPE_UNDESCRIBED_TRACEPOINT, sample};
use super::scheduling::SchedulingLayout;
use super::tracing_data::Format;

const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_USER: u64 = 1 << 4;
const FREQUENCY: u64 = 1 << 10;
const EXCLUDE_KERNEL_CHAIN: u64 = 1 << 21;
const SAMPLE_ID_ALL: u64 = 1 << 18;

/// The parts of a `perf_event_attr` that decoding needs.
#[derive(Clone, Default)]
pub struct Attr {
    pub pmu: u32,
    pub config: u64,
    /// Without its terms and modifiers.
    pub name: String,
    period_or_frequency: u64,
    sample_type: u64,
    flags: u64,
    pub(super) read_format: u64,
    pub(super) branch_sample_type: u64,
    pub(super) user_registers: u64,
    pub(super) interrupt_registers: u64,
    /// How many bytes of the user stack a sample copies at most.
    pub stack_copy_size: u32,
    /// How many frames the kernel puts in a call chain at most. Zero leaves it to a sysctl.
    pub max_stack: u16,
    pub(super) aux_action: u32,
    /// Set for the scheduler's tracepoints.
    pub(super) scheduling: Option<SchedulingLayout>,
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
    /// Takes any size of attribute: the kernel only ever appends to it.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |offset| Cursor::at(bytes, offset)?.u64();
        let (pmu, config) = (Cursor(bytes).u32()?, word(8)?);
        let pmu = if pmu == TYPE_UNDESCRIBED_TRACEPOINT { TYPE_TRACEPOINT } else { pmu };
        Some(Self {
            pmu,
            config,
            name: event_names::name_of(pmu, config),
            period_or_frequency: word(16)?,
            sample_type: word(24)?,
            read_format: word(32)?,
            flags: word(40)?,
            branch_sample_type: word(72).unwrap_or(0),
            user_registers: word(80).unwrap_or(0),
            interrupt_registers: word(96).unwrap_or(0),
            stack_copy_size: word(88).unwrap_or(0) as u32,
            aux_action: (word(112).unwrap_or(0) >> 32) as u32,
            max_stack: (word(104).unwrap_or(0) >> 32) as u16,
            scheduling: None,
        })
    }

    /// An event that counts nothing, and exists for the records that come with it.
    pub(super) fn is_dummy(&self) -> bool {
        const DUMMY: u64 = 9;
        (self.pmu, self.config) == (event_names::SOFTWARE, DUMMY)
    }

    /// Whether its samples say who woke a thread or who had a CPU.
    pub fn is_scheduling(&self) -> bool {
        self.scheduling.is_some()
    }

    /// A tracepoint fires in the kernel, and yet only the user's frames may be wanted.
    pub fn hides_kernel_address(&self) -> bool {
        self.pmu == TYPE_TRACEPOINT && self.flags & EXCLUDE_KERNEL_CHAIN != 0
    }

    pub fn excludes_kernel(&self) -> bool {
        self.flags & EXCLUDE_KERNEL != 0
    }

    pub(super) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    pub(super) fn excludes_user(&self) -> bool {
        self.flags & EXCLUDE_USER != 0
    }

    /// Samples per second, if the kernel was asked to keep to a rate.
    pub fn frequency(&self) -> Option<u64> {
        Some(self.period_or_frequency).filter(|_| self.flags & FREQUENCY != 0)
    }

    /// Events per sample, for samples that do not say.
    pub(super) fn period(&self) -> u64 {
        if self.frequency().is_some() { 1 } else { self.period_or_frequency }
    }

    /// Reads those of `layout`'s one-word fields that this event records.
    pub(super) fn read_stamp(&self, layout: &[u64], fields: &mut Cursor) -> Option<Stamp> {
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

    fn size_of(&self, layout: &[u64]) -> usize {
        8 * layout.iter().filter(|&&field| self.has(field)).count()
    }

    /// Where `field` is among those of `layout` that this event records, counted in bytes.
    fn offset_of(&self, field: u64, layout: &[u64]) -> Option<usize> {
        let before = layout.split(|&other| other == field).next()?;
        self.has(field).then(|| self.size_of(before))
    }

    fn find_trailer(&self) -> Trailer {
        use sample::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        const LAYOUT: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];
        if self.flags & SAMPLE_ID_ALL == 0 {
            return Trailer::default();
        }
        let [task, time, cpu] = [TID, TIME, CPU].map(|field| self.offset_of(field, &LAYOUT));
        Trailer { size: self.size_of(&LAYOUT), task, time, cpu }
    }
}

/// The layout of the stamp that ends an event's records: its size, and where each field is in it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Trailer {
    size: usize,
    task: Option<usize>,
    time: Option<usize>,
    cpu: Option<usize>,
}

impl Trailer {
    #[inline]
    fn read(&self, body: &[u8]) -> Option<Stamp> {
        let trailer = &body[body.len().checked_sub(self.size)?..];
        let field = |offset: Option<usize>| Cursor::at(trailer, offset? as u64);
        Some(Stamp {
            task: field(self.task).and_then(|mut field| Task::read(&mut field)),
            time: field(self.time).and_then(|mut field| field.u64()).unwrap_or(0),
            cpu: field(self.cpu).and_then(|mut field| field.u32()).filter(|&cpu| cpu != u32::MAX),
        })
    }
}

/// A file's attributes.
#[derive(Clone, Default)]
pub struct Attrs {
    pub list: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
    /// One for each attribute. Mostly they are all alike, and a record's event need not be found.
    trailers: Vec<Trailer>,
    trailers_differ: bool,
}

impl Attrs {
    /// Takes an attribute with the bytes of its list of event ids. Each id names one event, so a
    /// repeat shows that the list is damaged, and nothing more of it is read.
    pub(super) fn add(&mut self, attr: Attr, ids: &[u8]) {
        let mut ids = Cursor(ids);
        while ids.u64().is_some_and(|id| self.by_id.insert(id, self.list.len()).is_none()) {}
        self.trailers.push(attr.find_trailer());
        self.trailers_differ |= self.trailers.first() != self.trailers.last();
        self.list.push(attr);
    }

    /// Takes the name that the user typed.
    pub(super) fn rename(&mut self, id: u64, name: &str) {
        if let Some(&index) = self.by_id.get(&id) {
            self.list[index].name = event_names::short(name).into();
        }
    }

    /// Names the events of a tracepoint, and learns where their fields are.
    pub(super) fn describe(&mut self, format: &Format) {
        let id = format.id().map(|id| (TYPE_TRACEPOINT, id));
        for attr in self.list.iter_mut().filter(|attr| Some((attr.pmu, attr.config)) == id) {
            attr.name = format.name().unwrap_or_default();
            attr.scheduling = SchedulingLayout::of(format);
        }
    }

    pub fn of_pmu(&self, pmu: u64) -> Option<&Attr> {
        self.list.iter().find(|attr| u64::from(attr.pmu) == pmu)
    }

    /// perf makes sure that the id is in the same place for all events.
    pub(super) fn id_of_sample(&self, body: &[u8]) -> Option<u64> {
        use sample::{ADDR, ID, IDENTIFIER, IP, TID, TIME};
        let first = self.list.first().filter(|first| first.has(IDENTIFIER | ID))?;
        let offset = if first.has(IDENTIFIER) { 0 } else { first.size_of(&[IP, TID, TIME, ADDR]) };
        Cursor::at(body, offset as u64)?.u64()
    }

    /// Zero if its event records no time.
    pub(super) fn time_of_sample(&self, body: &[u8]) -> Option<u64> {
        use sample::{IDENTIFIER, IP, TID, TIME};
        let attr = &self.list[self.index_of(self.id_of_sample(body))];
        let offset = attr.offset_of(TIME, &[IDENTIFIER, IP, TID, TIME]);
        offset.map_or(Some(0), |offset| Cursor::at(body, offset as u64)?.u64())
    }

    /// Without ids, all events share one layout. Synthesised records have id 0.
    pub(super) fn index_of(&self, id: Option<u64>) -> usize {
        id.and_then(|id| self.by_id.get(&id)).copied().unwrap_or(0)
    }

    /// The event's id at the end of any kernel record but a sample.
    pub(super) fn id_in_trailer(&self, body: &[u8]) -> Option<u64> {
        let id = body.last_chunk().filter(|_| self.list[0].has(sample::IDENTIFIER));
        id.copied().map(u64::from_le_bytes)
    }

    /// The stamp at the end of any kernel record but a sample.
    #[inline]
    pub(super) fn stamp(&self, body: &[u8]) -> Option<Stamp> {
        let event = if self.trailers_differ { self.index_of(self.id_in_trailer(body)) } else { 0 };
        self.trailers[event].read(body)
    }
}
