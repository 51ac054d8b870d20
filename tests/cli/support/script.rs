//! A language for what a CPU and the kernel would write down about a program.
//!
//! Statements end at `;` or a line's end. Each packet comes 100 ns after the one before.
//!
//! | Statement | Writes |
//! |---|---|
//! | `psb [PLACE]` | a PSB+, while tracing is on at PLACE or else off |
//! | `pge`, `tip`, `fup PLACE`; `pgd [PLACE]`; `tnt 0110`; `ovf` | that packet |
//! | `mode 32`; `tsx begin`; `cbr 20`; `ptw 7`; `pwre 6`; `bytes 0x02 0x83` | that packet |
//! | `at TIME`; `wait TIME` | nothing, but sets or advances the clock |
//! | `thread TID [PID]`; `cpu N` | nothing, but says whose trace and records follow |
//! | `in`; `out [preempted]`; `fork TID PID`; `exec NAME`; `exit`; `throttle` | that record |
//! | `map PATH [ADDRESS]`; `anonymous ADDRESS`; `sample PLACE [PERIOD]` | that record |
//! | `kernel NAME ADDRESS SIZE` | a mapping of the kernel or a module, whose build id is `abab…` |
//! | `snapshot [FROM]` | the ring, from that byte on; `forget` overwrites it |
//! | `filter FROM TO`; `model 6,78,3` | how the recording was set up |
//! | `setup mtc=1 stamps=0` | the same: see [`Setup`](super::setup::Setup) |
//! | `cyc 40 [in psb]`; `tsc` | that packet, and takes no time. MTCs come by themselves |
//! | `guest [OFFSET]`; `host` | a PIP. The guest's TSC is that far ahead, or with `-` behind |
//! | `start` | the record that names the thread with which a CPU's trace starts |
//! | `wake TID [FLAGS]` | a sample of `sched_waking`. The flags are 8 in an interrupt, and 16 in a soft one |
//! | `fired FUNCTION DURATION` | a trigger's hit, for a call that ends now |
//! | `aux-sample PLACE` | a sample with the ring so far |

use std::collections::BTreeMap;

use super::packets::{self, FUP, TIP, TIP_PGD, TIP_PGE};
use super::perf_file::{PerfFile, Stamp, pair, text, words};
use super::program::{Program, TEXT_ADDRESS, TEXT_OFFSET, number};
use super::setup::CRYSTAL_NS;

pub const PID: u32 = 100;
pub const START_TIME: u64 = 1_000_000;

struct Writer<'a> {
    program: &'a Program,
    file: PerfFile,
    stamp: Stamp,
    mode: u64,
    core_ratio: u8,
    cycles_in_psb: Option<u64>,
    /// Set while a guest runs.
    guest_offset: Option<u64>,
    /// How many MTC periods the trace has accounted for.
    periods: u64,
    /// By CPU, or else by thread.
    rings: BTreeMap<(Option<u32>, u32), Vec<u8>>,
}

pub fn compile(program: &Program, script: &str) -> Vec<u8> {
    let stamp = Stamp { pid: PID, tid: PID, time: START_TIME, cpu: None };
    let mut writer = Writer {
        program,
        file: PerfFile::default(),
        stamp,
        mode: 64,
        core_ratio: 0,
        cycles_in_psb: None,
        guest_offset: None,
        periods: 0,
        rings: BTreeMap::new(),
    };
    writer.run(&["exec", "program"]);
    writer.run(&["map", program.path.to_str().unwrap()]);
    for statement in script.split([';', '\n']) {
        writer.run(&statement.split_whitespace().collect::<Vec<_>>());
    }
    if !writer.file.is_snapshot && !writer.file.setup.has("aux-sample") {
        for ((cpu, tid), bytes) in &writer.rings {
            writer.file.trace(bytes, 0, Stamp { cpu: *cpu, tid: *tid, ..writer.stamp });
        }
    }
    writer.file.bytes()
}

impl Writer<'_> {
    fn ring(&mut self) -> &mut Vec<u8> {
        let Stamp { cpu, tid, .. } = self.stamp;
        self.rings.entry((cpu, cpu.unwrap_or(tid))).or_default()
    }

    fn run(&mut self, statement: &[&str]) {
        let id = |text| number(text) as u32;
        match *statement {
            [] => {}
            ["at", time] => self.stamp.time = START_TIME + number(time) - 100,
            ["wait", time] => self.stamp.time += number(time),
            ["thread", tid] => self.run(&["thread", tid, &PID.to_string()]),
            ["thread", tid, pid] => (self.stamp.tid, self.stamp.pid) = (id(tid), id(pid)),
            ["cpu", cpu] => self.stamp.cpu = Some(id(cpu)),
            ["mode", bits] => {
                self.mode = number(bits);
                self.ring().extend(packets::mode(number(bits)));
            }
            ["tsx", state] => self.ring().extend(packets::transaction(state)),
            ["bytes", ref bytes @ ..] => {
                self.ring().extend(bytes.iter().map(|&byte| number(byte) as u8))
            }
            ["forget"] => self.ring().clear(),
            ["snapshot"] => self.run(&["snapshot", "0"]),
            ["snapshot", from] => {
                let bytes = self.ring()[number(from) as usize..].to_vec();
                self.file.is_snapshot = true;
                self.file.trace(&bytes, number(from), self.stamp);
            }
            ["filter", from, to] => {
                let [from, to] = [from, to].map(|place| self.program.address(place));
                let (offset, path) =
                    (from - TEXT_ADDRESS + TEXT_OFFSET, self.program.path.display());
                self.file.filter = format!("filter {offset:#x}/{:#x}@{path}", to - from);
            }
            ["setup", ref terms @ ..] => terms.iter().for_each(|term| self.file.setup.set(term)),
            ["cyc", cycles] => self.ring().extend(packets::cyc(number(cycles))),
            ["cyc", cycles, "in", "psb"] => self.cycles_in_psb = Some(number(cycles)),
            ["tsc"] => {
                let time = self.timestamp();
                self.ring().extend(time);
            }
            ["aux-sample", place] => {
                let trace = self.ring().clone();
                self.file.sample_with_trace(self.program.address(place), &trace, self.stamp);
            }
            ["wake", tid] => self.run(&["wake", tid, "0"]),
            ["wake", tid, flags] => {
                self.stamp.time += 100;
                self.file.wakeup(id(tid), number(flags) as u8, self.stamp);
            }
            ["model", model] => self.file.cpu_model = model.into(),
            ["fired", name, duration] => {
                let start = self.stamp.time - number(duration);
                self.file.fired_call((name, self.program.address(name)), start, self.stamp);
            }
            ["sample", place] => self.run(&["sample", place, "1"]),
            ["sample", place, period] => {
                let stamp = Stamp { time: self.stamp.time + 50, ..self.stamp };
                self.file.sample(self.program.address(place), number(period), stamp);
            }
            _ => {
                self.stamp.time += 100;
                match self.record(statement) {
                    Some((kind, flags, body)) => self.file.sideband(kind, flags, &body, self.stamp),
                    None => {
                        let packets = self.packets(statement);
                        self.ring().extend(packets);
                    }
                }
            }
        }
    }

    fn mtc_period(&self) -> u64 {
        CRYSTAL_NS << self.file.setup.get("mtc_period")
    }

    /// A TSC, with its TMA.
    fn timestamp(&mut self) -> Vec<u8> {
        let (time, setup) = (self.stamp.time, &self.file.setup);
        let tsc = packets::tsc(time.wrapping_add(self.guest_offset.unwrap_or(0)));
        let tma = packets::tma(time / CRYSTAL_NS, time % CRYSTAL_NS);
        self.periods = time / self.mtc_period();
        match (setup.has("tsc"), setup.has("mtc")) {
            (false, _) => Vec::new(),
            (_, false) => tsc,
            (_, true) => [&tsc[..], &tma].concat(),
        }
    }

    fn due_mtcs(&mut self) -> Vec<u8> {
        let now = self.stamp.time / self.mtc_period();
        let last = std::mem::replace(&mut self.periods, now);
        if last == 0 || !self.file.setup.has("mtc") {
            return Vec::new();
        }
        (last + 1..=now).flat_map(packets::mtc).collect()
    }

    fn psb(&mut self, place: Option<&str>) -> Vec<u8> {
        let mut bytes = [self.due_mtcs(), packets::PSB.to_vec()].concat();
        bytes.extend(self.cycles_in_psb.take().into_iter().flat_map(packets::cyc));
        bytes.extend(self.timestamp());
        if self.file.setup.has("cyc") {
            bytes.extend(packets::core_ratio(self.core_ratio));
        }
        if self.guest_offset.is_some() {
            bytes.extend(packets::pip(true));
        }
        if let Some(place) = place {
            bytes.extend(packets::mode(self.mode));
            bytes.extend(packets::ip(FUP, Some(self.program.address(place))));
        }
        [&bytes[..], &packets::PSB_END].concat()
    }

    fn packets(&mut self, statement: &[&str]) -> Vec<u8> {
        match *statement {
            ["psb", ref place @ ..] => return self.psb(place.first().copied()),
            ["ovf"] => return packets::OVERFLOW.to_vec(),
            _ => {}
        }
        let time = if self.file.setup.has("stamps") { self.timestamp() } else { self.due_mtcs() };
        let (program, mode) = (self.program, packets::mode(self.mode));
        let to = |opcode, place: &[&str]| {
            packets::ip(opcode, place.first().map(|place| program.address(place)))
        };
        let packet = match *statement {
            ["guest", ref offset @ ..] => {
                self.guest_offset =
                    Some(offset.first().map_or(0, |text| text.parse::<i64>().unwrap() as u64));
                packets::pip(true).to_vec()
            }
            ["host"] => {
                self.guest_offset = None;
                packets::pip(false).to_vec()
            }
            ["pge", place] => [&mode[..], &to(TIP_PGE, &[place])].concat(),
            ["pgd", ref place @ ..] => to(TIP_PGD, place),
            ["tip", place] => to(TIP, &[place]),
            ["fup", place] => to(FUP, &[place]),
            ["tnt", bits] => packets::tnt(bits),
            ["cbr", ratio] => {
                self.core_ratio = number(ratio) as u8;
                packets::core_ratio(self.core_ratio).to_vec()
            }
            ["ptw", value] => packets::ptwrite(number(value)),
            ["pwre", state] => packets::power_entry(number(state) as u8).to_vec(),
            _ => panic!("no such statement: {statement:?}"),
        };
        [time, packet].concat()
    }

    fn record(&self, statement: &[&str]) -> Option<(u32, u16, Vec<u8>)> {
        let Stamp { pid, tid, time, .. } = self.stamp;
        let task = pair(pid, tid);
        let map = |address, offset, path| {
            (
                10,
                2,
                [words(&[task, address, 1 << 22, offset, 0, 0, 0, pair(5, 2)]), text(path)]
                    .concat(),
            )
        };
        Some(match *statement {
            ["start"] => (12, 0, words(&[task])),
            ["in"] => (14, 0, Vec::new()),
            ["out"] => (14, 1 << 13, Vec::new()),
            ["out", "preempted"] => (14, 3 << 13, Vec::new()),
            ["exec", name] => (3, 1 << 13, [words(&[task]), text(name)].concat()),
            ["throttle"] => (5, 0, words(&[time, 0, 0])),
            ["exit"] => (4, 0, words(&[pair(pid, pid), pair(tid, tid), time])),
            ["fork", child, process] => {
                let [child, process] = [child, process].map(|id| number(id) as u32);
                (7, 0, words(&[pair(process, pid), pair(child, tid), time]))
            }
            ["map", path] => map(TEXT_ADDRESS, TEXT_OFFSET, path),
            ["map", path, address] => map(number(address), TEXT_OFFSET, path),
            ["kernel", name, address, size] => {
                let place = [pair(u32::MAX, 0), number(address), number(size), number(address)];
                let build_id = [&[20, 0, 0, 0][..], &[0xab; 20]].concat();
                (
                    10,
                    1 | 1 << 14,
                    [words(&place), build_id, words(&[pair(5, 2)]), text(name)].concat(),
                )
            }
            ["anonymous", address] => map(number(address), number(address), "//anon"),
            _ => return None,
        })
    }
}
