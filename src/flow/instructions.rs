//! Decodes straight-line code, one instruction after another.

use iced_x86::{Decoder, DecoderError, DecoderOptions, Instruction};

use super::newer_instructions::stand_in;
use crate::pt::Mode;

#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    /// It is newer than iced-x86, so only its length and its kind of branch are known.
    pub is_stand_in: bool,
}

/// Ends at the first instruction that it cannot decode.
pub struct InstructionReader<'code> {
    code: &'code [u8],
    mode: Mode,
    decoder: Decoder<'code>,
}

impl<'code> InstructionReader<'code> {
    pub fn new(code: &'code [u8], address: u64, mode: Mode) -> Self {
        // Lenient: the CPU ran this code, so only lengths and branches matter.
        let decoder =
            Decoder::with_ip(mode as u32, code, address, DecoderOptions::NO_INVALID_CHECK);
        Self { code, mode, decoder }
    }

    /// Whether it has ended for want of bytes, and not at an unknown instruction.
    pub fn is_cut_short(&self) -> bool {
        self.decoder.last_error() == DecoderError::NoMoreBytes
    }

    #[cold]
    fn read_newer(&mut self, position: usize, address: u64) -> Option<Decoded> {
        let instruction = stand_in(&self.code[position..], address, self.mode)?;
        self.decoder.set_position(position + instruction.len()).ok()?;
        self.decoder.set_ip(instruction.next_ip());
        Some(Decoded { instruction, is_stand_in: true })
    }
}

impl Iterator for InstructionReader<'_> {
    type Item = Decoded;

    #[inline]
    fn next(&mut self) -> Option<Decoded> {
        let (position, address) = (self.decoder.position(), self.decoder.ip());
        let instruction = self.decoder.decode();
        if instruction.is_invalid() {
            return self.read_newer(position, address);
        }
        Some(Decoded { instruction, is_stand_in: false })
    }
}
