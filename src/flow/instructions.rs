//! Decodes straight-line code, one instruction after another.

use iced_x86::{Decoder, DecoderError, DecoderOptions, Formatter, Instruction, IntelFormatter};

use super::newer_instructions::stand_in;
use crate::pt::Mode;

#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    /// It is newer than iced-x86, so only its length and its kind of branch are known.
    pub is_stand_in: bool,
}

/// Writes instructions in Intel's syntax.
pub struct Disassembler(IntelFormatter);

impl Default for Disassembler {
    fn default() -> Self {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_space_after_operand_separator(true);
        Self(formatter)
    }
}

impl Disassembler {
    pub fn text(&mut self, decoded: &Decoded) -> String {
        if decoded.is_stand_in {
            return "(unknown instruction)".into();
        }
        let mut text = String::new();
        self.0.format(&decoded.instruction, &mut text);
        text
    }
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
