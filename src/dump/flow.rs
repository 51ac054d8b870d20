//! A line per instruction, branch, call or sample.

use super::line::{Field, Format, Lines, Value};
use super::listing::Listing;
use crate::calls::Name;
use crate::calls::Names;
use crate::flow::{
    Branch, BranchKind, Decoded, Disassembler, Event, FlowSink, Instructions, Place,
};
use crate::image::Images;
use crate::recording::{Capture, Sample, ThreadId};

pub struct FlowDump<'a> {
    listing: Listing,
    format: &'a Format,
    images: &'a Images,
    capture: &'a Capture,
    names: &'a Names<'a>,
    cpu: Option<u32>,
    thread: ThreadId,
    disassembler: Disassembler,
    pub lines: Lines,
}

#[derive(Default)]
struct Row<'a> {
    time: u64,
    from: Option<Place>,
    to: Option<Place>,
    kind: Option<BranchKind>,
    instruction: Option<(&'a Decoded, &'a [u8])>,
    sample: Option<(&'a Sample, &'a [Name])>,
}

fn flags(kind: BranchKind) -> &'static str {
    match kind {
        BranchKind::Conditional => "jcc",
        BranchKind::Jump => "jmp",
        BranchKind::Call => "call",
        BranchKind::Return { .. } => "return",
        BranchKind::SystemCall => "syscall",
        BranchKind::Interrupt => "interrupt",
        BranchKind::TrapReturn => "iret",
        BranchKind::Abort => "abort",
        BranchKind::TraceStart => "start",
    }
}

impl<'a> FlowDump<'a> {
    pub fn new(
        listing: Listing,
        format: &'a Format,
        images: &'a Images,
        capture: &'a Capture,
        names: &'a Names,
        cpu: Option<u32>,
    ) -> Self {
        Self {
            listing,
            format,
            images,
            capture,
            names,
            cpu,
            thread: ThreadId(0),
            disassembler: Disassembler::default(),
            lines: Lines::default(),
        }
    }

    pub fn push_sample(&mut self, sample: &Sample, place: Place, chain: &[Name]) {
        (self.thread, self.cpu) = (sample.thread, sample.cpu);
        self.push(&Row {
            time: sample.time,
            from: Some(place),
            sample: Some((sample, chain)),
            ..Row::default()
        });
    }

    fn push(&mut self, row: &Row) {
        let thread = &self.capture.history.tasks[self.thread];
        self.lines.push(self.format, row.time, |field, cell| {
            let place =
                if matches!(field, Field::Addr | Field::Target) { row.to } else { row.from };
            match (field, place, row.kind, row.instruction) {
                (Field::Comm, ..) => cell.put(Value::Text(&thread.name)),
                (Field::Pid, ..) => cell.put(Value::Number((thread.pid as i32).into())),
                (Field::Tid, ..) => cell.put(Value::Number((thread.tid as i32).into())),
                (Field::Cpu, ..) => {
                    cell.put(self.cpu.map_or(Value::Absent, |cpu| Value::Number(cpu.into())))
                }
                (Field::Time, ..) => cell.put(Value::Time(row.time)),
                (Field::Tod, ..) => {
                    cell.put_text(self.capture.clocks.map(|clocks| clocks.time_of_day(row.time)))
                }
                (Field::Srcline, Some(place), ..) => {
                    cell.put_text(self.images.line(place.location))
                }
                (Field::Event, ..) => {
                    cell.put_text(row.sample.map(|(sample, _)| self.capture.event_name(sample)))
                }
                (Field::Period, ..) => cell.put(
                    row.sample
                        .map_or(Value::Absent, |(sample, _)| Value::Number(sample.period.into())),
                ),
                (Field::Chain, ..) => match row.sample {
                    Some((_, chain)) => cell.put(Value::List(&Vec::from_iter(
                        chain.iter().map(|&name| self.names.of(name)),
                    ))),
                    None => cell.put(Value::Absent),
                },
                (Field::Flags, _, Some(kind), _) => cell.put(Value::Text(&flags(kind))),
                (Field::Ip | Field::Addr, ..) => {
                    cell.put(Value::Address(place.map_or(0, |place| place.address)))
                }
                (Field::Sym | Field::Target, Some(place), ..) => {
                    cell.put(Value::Text(&self.names.of(place.function.into())))
                }
                (Field::Symoff, Some(place), ..) => {
                    cell.put(Value::Text(&format_args!(
                        "+{:#x}",
                        place.location.offset().wrapping_sub(place.function.offset())
                    )));
                }
                (Field::Dso, Some(place), ..) => {
                    cell.put(Value::Text(&self.images.path(place.location.image())))
                }
                (Field::Insn, .., Some((_, bytes))) => {
                    cell.put(Value::Text(&crate::image::hex(bytes)))
                }
                (Field::Disasm, .., Some((decoded, _))) => {
                    cell.put(Value::Text(&self.disassembler.text(decoded)))
                }
                _ => cell.put(Value::Absent),
            }
        });
    }
}

impl FlowSink<'_> for FlowDump<'_> {
    const DETAILED: bool = true;

    fn event(&mut self, _: u64, event: Event) {
        self.thread = event.runner().map_or(self.thread, |runner| runner.thread);
    }

    fn run(&mut self, time: u64, run: Instructions) {
        if self.listing != Listing::Instructions {
            return;
        }
        let mut offset = 0;
        for decoded in run.instructions() {
            let bytes = &run.code[offset..offset + decoded.instruction.len()];
            let from = Some(run.start.plus(offset as u64));
            self.push(&Row { time, from, instruction: Some((&decoded, bytes)), ..Row::default() });
            offset += bytes.len();
        }
    }

    fn branch(&mut self, time: u64, Branch { kind, from, to }: Branch) {
        if self.listing == Listing::Branches
            || (self.listing == Listing::Calls && kind == BranchKind::Call)
        {
            self.push(&Row { time, from, to, kind: Some(kind), ..Row::default() });
        }
    }
}
