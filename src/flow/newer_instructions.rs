//! The lengths and branch kinds of instructions that iced-x86 does not know: APX, AVX10.2 and later.
//!
//! New instructions go into opcode maps in which the length follows from the encoding, whatever
//! the operation. Only those with a REX2 prefix can be branches.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use crate::pt::Mode;

const MAX_SIZE: usize = 15;
const ADDRESS_SIZE: u8 = 0x67;
const ESCAPE: u8 = 0x0f;
const REX2: u8 = 0xd5;
const VEX3: u8 = 0xc4;
const VEX2: u8 = 0xc5;
const EVEX: u8 = 0x62;

/// A stand-in for the instruction that `code` starts with: its length and its effect on the flow
/// of control are right, and its operands mean nothing.
pub fn stand_in(code: &[u8], address: u64, mode: Mode) -> Option<Instruction> {
    let code = &code[..code.len().min(MAX_SIZE)];
    let is_prefix = |byte: &&u8| match byte {
        0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3 => true,
        0x40..=0x4f => mode == Mode::Bits64,
        _ => false,
    };
    let (prefixes, rest) = code.split_at(code.iter().take_while(is_prefix).count());
    let (kind, size) = match (mode, rest) {
        (Mode::Bits64, [REX2, payload, rest @ ..]) => with_rex2(prefixes, *payload, rest)?,
        // 16-bit addresses are laid out differently, and no new code uses them.
        (Mode::Bits16, _) => return None,
        (Mode::Bits32, _) if prefixes.contains(&ADDRESS_SIZE) => return None,
        _ => (Code::Nopd, size_by_map(rest, mode)?),
    };
    let size = prefixes.len() + size;
    let mut instruction = Instruction::default();
    instruction.set_code(kind);
    instruction.set_len(size.min(MAX_SIZE));
    instruction.set_next_ip(address.wrapping_add(size as u64));
    (size <= code.len()).then_some(instruction)
}

/// REX2 is a REX with more register bits, and a bit that stands for the escape byte. So iced-x86 is
/// asked about the older form. Gives the kind, and the size from the REX2 on.
fn with_rex2(prefixes: &[u8], payload: u8, rest: &[u8]) -> Option<(Code, usize)> {
    const JMPABS: u8 = 0xa1;
    let (is_escaped, is_wide) = (payload & 0x80 != 0, payload & 8 != 0);
    match (is_escaped, *rest.first()?) {
        // It has its target in it, but is traced as an indirect jump.
        (false, JMPABS) if !is_wide => return Some((Code::Jmp_rm64, 11)),
        // These rows, which hold all direct branches, take no REX2.
        (false, ESCAPE | 0x40..=0x4f | 0x70..=0x7f | 0xa0..=0xaf | 0xe0..=0xef) => return None,
        (true, 0x30..=0x3f | 0x80..=0x8f) => return None,
        _ => {}
    }
    let older_prefixes = &[0x40 | payload & 15, ESCAPE][..1 + usize::from(is_escaped)];
    let older = [prefixes, older_prefixes, rest].concat();
    let older = Decoder::new(64, &older, DecoderOptions::NO_INVALID_CHECK).decode();
    let has_packet =
        older.flow_control() != FlowControl::Next || older.mnemonic() == Mnemonic::Ptwrite;
    let kind = if has_packet { older.code() } else { Code::Nopd };
    (!older.is_invalid()).then(|| (kind, older.len() + 2 - older_prefixes.len() - prefixes.len()))
}

/// The size from the escape byte, the VEX or the EVEX on.
fn size_by_map(code: &[u8], mode: Mode) -> Option<usize> {
    // Outside 64-bit mode, VEX and EVEX share their first byte with older instructions.
    let is_vector = mode == Mode::Bits64 || *code.get(1)? >= 0xc0;
    let (map, opcode_at, has_word_operand) = match *code {
        [ESCAPE, 0x01, ..] => (1, 1, false),
        [ESCAPE, 0x38, ..] => (2, 2, false),
        [ESCAPE, 0x3a, ..] => (3, 2, false),
        [VEX2, ..] if is_vector => (1, 2, false),
        [VEX3, first, ..] if is_vector && first & 0x1f != 4 => (first & 0x1f, 3, false),
        [EVEX, first, second, ..] if is_vector => (first & 7, 4, second & 0x83 == 1),
        _ => return None,
    };
    let (&opcode, operands) = code.get(opcode_at..)?.split_first()?;
    let operation = operands.first()? >> 3 & 7;
    let word = if has_word_operand { 2 } else { 4 };
    let immediate = match (map, opcode) {
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        // Map 4 has APX's forms of the integer instructions. Of 0xf6 and 0xf7, CTEST has one.
        (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xd4) => 1,
        (4, 0x69 | 0x81) => word,
        (4, 0xf6) if operation < 2 => 1,
        (4, 0xf7) if operation < 2 => word,
        (7, _) => 4,
        (1..=6, _) => 0,
        _ => return None,
    };
    Some(opcode_at + 1 + operand_size(operands)? + immediate)
}

/// The size of a ModRM byte with its SIB byte and its displacement.
fn operand_size(code: &[u8]) -> Option<usize> {
    let (form, register) = (code.first()? >> 6, code.first()? & 7);
    let has_sib = form != 3 && register == 4;
    let base = if has_sib { code.get(1)? & 7 } else { register };
    let displacement = match (form, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    Some(1 + usize::from(has_sib) + displacement)
}
