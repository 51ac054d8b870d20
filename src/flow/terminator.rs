//! The ways in which a block can end.

/// The indices of a block's two edges.
pub const NEXT: usize = 0;
pub const TAKEN: usize = 1;

/// What a block's last instruction is to the walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminator {
    // These go on without a packet.
    FallThrough,
    Jump,
    Call,
    LoadStack,
    PushHandler,
    PopHandler,
    WriteValue,
    WriteCr3,
    // These need one.
    Conditional,
    Return,
    IndirectJump,
    IndirectCall,
    FarCall,
    FarReturn,
    VmEntry,
    SystemCall,
    SignalReturn,
    SoftwareInterrupt,
    SystemReturn,
    InterruptReturn,
    // These have no instructions, and cannot be passed.
    Missing,
    Unknown,
}

impl Terminator {
    #[inline(always)]
    pub fn needs_no_packet(self) -> bool {
        self as u8 <= Self::WriteCr3 as u8
    }

    /// The edge that it always takes, if it needs no packet.
    pub fn only_edge(self) -> Option<usize> {
        let edge = if matches!(self, Self::Jump | Self::Call) { TAKEN } else { NEXT };
        self.needs_no_packet().then_some(edge)
    }
}
