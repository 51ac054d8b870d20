//! Thunks against Indirect Target Selection.
//!
//! At boot, the kernel turns indirect branches into direct ones, each to a `jmp REGISTER; int3` of
//! its own. Those lie among the modules, in pages that no symbol and no record names.

/// Modules start here, or higher with KASLR.
const MODULE_AREA: u64 = 0xffff_ffff_a000_0000;
/// With a REX prefix.
pub const MAX_SIZE: u64 = 3;

/// Stands in for a thunk that is not in the copy of the kernel. Its register is not known.
pub const PRESUMED_CODE: &[u8] = &[0xff, 0xe0];

/// Whether a thunk is at `address`, given that its page has no symbol.
pub fn is_thunk(address: u64, code: &[u8]) -> bool {
    let jump = code.strip_prefix(&[0x41]).unwrap_or(code);
    address >= MODULE_AREA && matches!(jump, [0xff, 0xe0..=0xe7, 0xcc, ..])
}

/// Whether one could be. Its whole point is that it ends in the upper half of a cache line.
pub fn could_start_at(address: u64) -> bool {
    address >= MODULE_AREA && address % 64 + MAX_SIZE > 32
}

/// The places where `code` may branch to a thunk. It is not disassembled, so most are none.
#[cfg(recorder)]
pub fn possible_targets(address: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    const CALL: u8 = 0xe8;
    const JUMP: u8 = 0xe9;
    let target = move |at: usize| {
        let distance = i32::from_le_bytes(*code[at + 1..].first_chunk()?);
        Some(address.wrapping_add(at as u64 + 5).wrapping_add_signed(distance.into()))
    };
    memchr::memchr2_iter(CALL, JUMP, code).filter_map(target).filter(|&to| could_start_at(to))
}
