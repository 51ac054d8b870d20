//! Where a frame of a sampled stack stands.

#[derive(Clone, Copy)]
pub enum Site {
    Instruction(u64),
    /// The call is just before it, and may be its function's last instruction.
    ReturnAddress(u64),
}

impl Site {
    pub fn inside(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::ReturnAddress(address) => address.wrapping_sub(1),
        }
    }
}
