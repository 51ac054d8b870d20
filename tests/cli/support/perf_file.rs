//! A perf.data file, written from perf's own description of the format and not with our writer.

use super::setup::{CRYSTAL_NS, Setup};

const PT_PMU: u64 = 8;
const TSC: u64 = 1 << 10;
const PT_ID: u64 = 1;
const SAMPLE_ID: u64 = 2;
const WAKING_ID: u64 = 3;
const TRIGGER_ID: u64 = 4;
const WAKING_FORMAT: &str = "name: sched_waking\nID: 77\nformat:
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;
\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;\n";
/// IP, TID, TIME, CPU, PERIOD and IDENTIFIER.
const SAMPLE_TYPE: u64 = 1 | 2 | 4 | 1 << 7 | 1 << 8 | 1 << 16;

/// Who writes a record, when and where.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: Option<u32>,
}

#[derive(Default)]
pub struct PerfFile {
    pub is_snapshot: bool,
    pub filter: String,
    pub cpu_model: String,
    pub setup: Setup,
    records: Vec<u8>,
    has_samples: bool,
    has_trace: bool,
    has_wakeups: bool,
    has_triggers: bool,
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn text(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 8 * 8 + 8, 0);
    bytes
}

fn record(kind: u32, flags: u16, body: &[u8]) -> Vec<u8> {
    [&words(&[pair(kind, (body.len() as u32 + 8) << 16 | u32::from(flags))]), body].concat()
}

/// With no headers of ftrace's, and one system that has one event.
fn tracing_data() -> Vec<u8> {
    let start = b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0header_page\0";
    let (empty, size) = (words(&[0]), words(&[WAKING_FORMAT.len() as u64]));
    let system = b"\0\0\0\0\x01\0\0\0sched\0\x01\0\0\0";
    [start, &empty[..], b"header_event\0", &empty, system, &size, WAKING_FORMAT.as_bytes()].concat()
}

impl Stamp {
    fn words(self) -> [u64; 3] {
        [pair(self.pid, self.tid), self.time, self.cpu.unwrap_or(0).into()]
    }
}

impl PerfFile {
    pub fn sideband(&mut self, kind: u32, flags: u16, body: &[u8], stamp: Stamp) {
        let body = [body, &words(&stamp.words()), &words(&[PT_ID])].concat();
        self.records.extend(record(kind, flags, &body));
    }

    /// A sample of cache misses.
    pub fn sample(&mut self, ip: u64, period: u64, stamp: Stamp) {
        let body = [words(&[SAMPLE_ID, ip]), words(&stamp.words()), words(&[period])].concat();
        self.records.extend(record(9, 2, &body));
        self.has_samples = true;
    }

    /// The same with a copy of the ring, for a setup with `aux-sample=1`.
    pub fn sample_with_trace(&mut self, ip: u64, trace: &[u8], stamp: Stamp) {
        let size = trace.len().next_multiple_of(8);
        let mut body =
            [words(&[SAMPLE_ID, ip]), words(&stamp.words()), words(&[1, size as u64])].concat();
        body.extend(trace.iter().copied().chain([0; 8]).take(size));
        self.has_trace = true;
        self.records.extend(record(9, 2, &body));
    }

    /// A sample of `sched:sched_waking`.
    pub fn wakeup(&mut self, woken: u32, flags: u8, stamp: Stamp) {
        let start = [words(&[WAKING_ID, u64::MAX << 31]), words(&stamp.words()), words(&[1])];
        let raw = words(&[pair(28, u32::from(flags) << 16), stamp.tid.into(), 0, pair(0, woken)]);
        self.records.extend(record(9, 1, &[start.concat(), raw].concat()));
        self.has_wakeups = true;
    }

    /// The hit that ends a slow call, as docs/recording-format.md has it.
    pub fn fired_call(&mut self, (name, address): (&str, u64), start: u64, stamp: Stamp) {
        let head = [words(&[TRIGGER_ID, address]), words(&stamp.words()), words(&[1])].concat();
        let raw = words(&[pair(44 + text(name).len() as u32, 2), start, address, 0, 0, 0]);
        self.records.extend(record(9, 2, &[head, raw, text(name)].concat()));
        self.has_triggers = true;
    }

    pub fn trace(&mut self, bytes: &[u8], ring_offset: u64, stamp: Stamp) {
        let size = bytes.len().next_multiple_of(8);
        let (ring, tid) = stamp.cpu.map_or((stamp.tid, stamp.tid), |cpu| (cpu, u32::MAX));
        let cpu = stamp.cpu.unwrap_or(u32::MAX).into();
        let body = [size as u64, ring_offset, stamp.time, pair(ring, tid), cpu];
        self.has_trace = true;
        self.records.extend(record(71, 0, &words(&body)));
        self.records.extend(bytes.iter().copied().chain([0; 8]).take(size));
    }

    pub fn bytes(&self) -> Vec<u8> {
        const HEADER: u64 = 104;
        const ATTR: u64 = 128;
        let attr = |pmu: u64, config, id_index: u64| {
            let sample_type = SAMPLE_TYPE | (id_index & self.setup.get("aux-sample")) << 20;
            let sample_type =
                if pmu == 2 || pmu == 5 { SAMPLE_TYPE | 1 << 10 } else { sample_type };
            let mut attr = words(&[pmu | ATTR << 32, config, 1, sample_type, 0, 1 << 18]);
            attr.resize(ATTR as usize, 0);
            [attr, words(&[HEADER + 8 * id_index, 8])].concat()
        };
        let mut attrs = [attr(PT_PMU, self.setup.config(), 0), attr(0, 3, 1)].concat();
        let (mut ids, mut formats) = (words(&[PT_ID, SAMPLE_ID]), Vec::new());
        if self.has_wakeups {
            attrs.extend(attr(2, 77, 2));
            ids.extend(words(&[WAKING_ID]));
            formats = tracing_data();
        }
        if self.has_triggers {
            attrs.extend(attr(5, 0, ids.len() as u64 / 8));
            ids.extend(words(&[TRIGGER_ID]));
        }
        // One tick is one nanosecond.
        let mut info = words(&[1, PT_PMU, 0, 1, 0, self.setup.get("stable-tsc"), TSC, 1 << 11]);
        info.extend(words(&[3 * self.setup.get("switch-events"), self.is_snapshot.into()]));
        info.extend(words(&[
            1,
            1 << 9,
            15 << 14,
            CRYSTAL_NS,
            1,
            2,
            10,
            text(&self.filter).len() as u64,
        ]));
        info.extend(text(&self.filter));
        let is_sampled = self.has_samples && !self.has_trace;
        let info = if is_sampled { Vec::new() } else { record(70, 0, &info) };
        let data = [&info[..], &self.records].concat();

        let (attrs_at, attrs_size) = (HEADER + ids.len() as u64, attrs.len() as u64);
        let (data_at, data_size) = (attrs_at + attrs_size, data.len() as u64);
        let model = text(&format!("GenuineIntel,{}", self.cpu_model));
        let model = [&(model.len() as u32).to_le_bytes()[..], &model].concat();
        let mut sections = vec![data_at + data_size + 16, model.len() as u64];
        if self.has_wakeups {
            let at = data_at + data_size + 32;
            sections = vec![at + model.len() as u64, formats.len() as u64, at, model.len() as u64];
        }
        [
            b"PERFILE2".to_vec(),
            words(&[HEADER, ATTR + 16, attrs_at, attrs_size, data_at, data_size, 0, 0]),
            words(&[1 << 9 | u64::from(self.has_wakeups) << 1, 0, 0, 0]),
            ids,
            attrs,
            data,
            words(&sections),
            model,
            formats,
        ]
        .concat()
    }
}
