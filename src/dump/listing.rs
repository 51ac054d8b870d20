//! What can be listed.

use super::line::Field;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Packets,
    Instructions,
    Branches,
    Calls,
    Samples,
}

impl Listing {
    pub fn default_fields(self) -> &'static [Field] {
        use Field::{
            Addr, Comm, Cpu, Disasm, Flags, Ip, Offset, Packet, Payload, Sym, Target, Tid, Time,
        };
        match self {
            Self::Packets => &[Tid, Cpu, Offset, Time, Packet, Payload],
            Self::Instructions => &[Comm, Tid, Cpu, Time, Ip, Sym, Disasm],
            Self::Branches => &[Comm, Tid, Cpu, Time, Flags, Ip, Sym, Addr, Target],
            Self::Samples => &[Comm, Tid, Cpu, Time, Field::Event, Field::Period, Ip, Field::Chain],
            Self::Calls => &[Comm, Tid, Cpu, Time, Ip, Sym, Addr, Target],
        }
    }
}
