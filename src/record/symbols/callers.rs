//! Finds the calls of a function in its own file, by searching the bytes for its address.

use memchr::memmem;

use super::site::CodeSite;

const CALL: u8 = 0xe8;
const SHORT_JUMP: u8 = 0xeb;
const SHORT_CONDITIONAL_JUMPS: std::ops::RangeInclusive<u8> = 0x70..=0x7f;

pub(in crate::record) struct Callers {
    /// The instruction after each direct call.
    pub return_sites: Vec<CodeSite>,
    /// Nothing jumps to the function, exports it or takes its address. The search does not know
    /// where instructions start, so it errs towards false.
    pub are_all: bool,
}

impl Callers {
    pub fn of(function: &CodeSite) -> Option<Self> {
        let file = function.binary.as_ref()?;
        let elf = &file.code.elf;
        let (address, text) = (elf.address(function.offset)?, elf.section(".text")?);
        let body = address..address + function.size;
        let mut callers = Self { return_sites: Vec::new(), are_all: true };
        for (start, window) in (text.address..).zip(text.bytes.windows(5)) {
            let &[opcode, a, b, c, d] = window else { continue };
            let is_short_jump = opcode == SHORT_JUMP || SHORT_CONDITIONAL_JUMPS.contains(&opcode);
            let is_near =
                (start + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()) == address;
            let is_short =
                is_short_jump && (start + 2).wrapping_add_signed((a as i8).into()) == address;
            if is_near && opcode == CALL {
                let after = start + 5;
                callers.return_sites.extend(CodeSite::linked(
                    &format!("{after:#x}"),
                    file,
                    after,
                    0,
                ));
            } else if is_near || (is_short && !body.contains(&start)) {
                callers.are_all = false;
            }
        }
        // Pointers, relocations and exported symbols hold the address itself. Only a program at a
        // fixed address can have it in an instruction, where it takes 32 bits.
        let whole = address.to_le_bytes();
        let is_fixed = elf.segments().iter().all(|segment| segment.addresses.start != 0);
        callers.are_all &= elf.segments().iter().all(|segment| {
            let needle = if is_fixed && segment.is_code { &whole[..4] } else { &whole };
            memmem::find(elf.bytes_at(segment.addresses.start).unwrap_or_default(), needle)
                .is_none()
        });
        Some(callers)
    }
}
