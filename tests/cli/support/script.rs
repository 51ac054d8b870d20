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

use std::collections::BTreeMap;

use super::packets::{self, FUP, TIP, TIP_PGD, TIP_PGE};
use super::perf_file::{PerfFile, Stamp, pair, text, words};
use super::program::{Program, TEXT_ADDRESS, TEXT_OFFSET, number};

pub const PID: u32 = 100;
pub const START_TIME: u64 = 1_000_000;

struct Writer<'a> {
    program: &'a Program,
    file: PerfFile,
    stamp: Stamp,
    mode: u64,
    /// By CPU, or else by thread.
    rings: BTreeMap<(Option<u32>, u32), Vec<u8>>,
}

pub fn compile(program: &Program, script: &str) -> Vec<u8> {
    let stamp = Stamp { pid: PID, tid: PID, time: START_TIME, cpu: None };
    let mut writer =
        Writer { program, file: PerfFile::default(), stamp, mode: 64, rings: BTreeMap::new() };
    writer.run(&["exec", "program"]);
    writer.run(&["map", program.path.to_str().unwrap()]);
    for statement in script.split([';', '\n']) {
        writer.run(&statement.split_whitespace().collect::<Vec<_>>());
    }
    if !writer.file.is_snapshot {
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
            ["model", model] => self.file.cpu_model = model.into(),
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

    fn packets(&self, statement: &[&str]) -> Vec<u8> {
        let to = |opcode, place: &[&str]| {
            packets::ip(opcode, place.first().map(|place| self.program.address(place)))
        };
        let (time, mode) = (packets::tsc(self.stamp.time), packets::mode(self.mode));
        let packet = match *statement {
            ["psb"] => return [&packets::PSB[..], &time, &packets::PSB_END].concat(),
            ["psb", place] => {
                return [&packets::PSB[..], &time, &mode, &to(FUP, &[place]), &packets::PSB_END]
                    .concat();
            }
            ["ovf"] => return packets::OVERFLOW.to_vec(),
            ["pge", place] => [&mode[..], &to(TIP_PGE, &[place])].concat(),
            ["pgd", ref place @ ..] => to(TIP_PGD, place),
            ["tip", place] => to(TIP, &[place]),
            ["fup", place] => to(FUP, &[place]),
            ["tnt", bits] => packets::tnt(bits),
            ["cbr", ratio] => packets::core_ratio(number(ratio) as u8).to_vec(),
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
