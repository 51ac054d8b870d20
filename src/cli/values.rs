//! The words that flags take for the library's enums.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::dump::Field;
use crate::profile::{Grouping, Metric, SortKey};

macro_rules! values {
    ($kind:ty: $($variant:ident = $word:literal $(: $help:literal)?),+ $(,)?) => {
        impl ValueEnum for $kind {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                $(if *self == Self::$variant {
                    return Some(PossibleValue::new($word)$(.help($help))?);
                })+
                None
            }
        }
    };
}

values!(Metric: Time = "time", Calls = "calls", Instructions = "instructions");
values!(Grouping: Thread = "thread", File = "file": "The executable or library");
values!(SortKey:
    Own = "self",
    Total = "total",
    Calls = "calls",
    Instructions = "instructions",
    P50 = "p50",
    P99 = "p99",
    Max = "max",
    Name = "name",
);
values!(Field:
    Comm = "comm": "The thread's name",
    Pid = "pid": "The process id",
    Tid = "tid": "The thread id",
    Cpu = "cpu": "The CPU, if the recording has a ring per CPU",
    Time = "time": "Seconds on perf's clock (nanoseconds in JSON)",
    Tod = "tod": "The time of day in UTC, if the recording has a wall clock",
    Flags = "flags": "The kind of branch",
    Ip = "ip": "The instruction's address, or the one in a packet",
    Sym = "sym": "Its function",
    Symoff = "symoff": "Its offset in the function",
    Dso = "dso": "Its file",
    Srcline = "srcline": "Its source file and line, from debug information",
    Addr = "addr": "The branch's target",
    Target = "target": "The target's function",
    Insn = "insn": "The instruction's bytes",
    Disasm = "disasm": "The instruction in Intel's syntax",
    Offset = "offset": "The packet's offset in its stream",
    Packet = "packet": "The packet's type",
    Payload = "payload": "What the packet holds",
    Tsc = "tsc": "The estimate of the TSC after the packet, which unlike `time` can step back",
    Event = "event": "The sampled event",
    Period = "period": "How many events the sample stands for",
    Chain = "chain": "The sample's functions, outermost first",
);
