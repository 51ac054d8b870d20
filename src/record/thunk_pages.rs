//! Finds the kernel's thunks against Indirect Target Selection, which kallsyms does not name.
//!
//! Each is `jmp REGISTER; int3`, in a page of the module area. Only the direct calls and jumps that
//! were patched to use them say where they are.

use std::collections::BTreeMap;

use super::sys::PAGE_SIZE;
use crate::recording::write::CodeSegment;

const PAGE: u64 = PAGE_SIZE as u64;
/// Where the module area starts, without and with KASLR.
const MODULE_AREAS: [u64; 2] = [0xffff_ffff_a000_0000, 0xffff_ffff_c000_0000];
/// The area is filled from below, so a thunk lies at most this far above other code or its start.
const REACH: u64 = 64 << 20;

/// The pages of thunks that `saved` branches to, and does not have.
pub(super) fn find(
    saved: &[CodeSegment],
    read: impl Fn(u64, u64) -> Option<Vec<u8>>,
) -> Vec<CodeSegment> {
    let extent = |code: &CodeSegment| code.address..code.address + code.bytes.len() as u64;
    let mut floors = MODULE_AREAS.to_vec();
    floors.extend(saved.iter().map(|code| extent(code).end).filter(|&end| end > MODULE_AREAS[0]));
    floors.sort_unstable();
    let is_plausible = |target: &u64| {
        let below = &floors[..floors.partition_point(|floor| floor <= target)];
        below.last().is_some_and(|floor| target - floor < REACH)
    };
    let mut pages = BTreeMap::new();
    for target in saved.iter().flat_map(branch_targets).filter(is_plausible) {
        let page = target - target % PAGE;
        let is_wanted = !pages.contains_key(&page)
            && !saved.iter().any(|code| extent(code).contains(&target))
            && read(target, 4).is_some_and(|code| is_thunk(&code));
        if let Some(bytes) = is_wanted.then(|| read(page, PAGE)).flatten() {
            pages.insert(page, bytes);
        }
    }
    pages.into_iter().map(|(address, bytes)| CodeSegment { address, bytes }).collect()
}

/// Of everything that looks like a CALL or a JMP with 32 bits of displacement.
fn branch_targets(code: &CodeSegment) -> impl Iterator<Item = u64> {
    memchr::memchr2_iter(0xe8, 0xe9, &code.bytes).filter_map(|opcode| {
        let displacement = i32::from_le_bytes(*code.bytes[opcode + 1..].first_chunk()?);
        Some((code.address + opcode as u64 + 5).wrapping_add_signed(displacement.into()))
    })
}

fn is_thunk(code: &[u8]) -> bool {
    matches!(code, [0xff, 0xe0..=0xe7, 0xcc, ..] | [0x41, 0xff, 0xe0..=0xe7, 0xcc])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_with_a_thunk_that_is_branched_to_are_taken() {
        let (text, area) = (0xffff_ffff_8100_0000, MODULE_AREAS[1]);
        let memory: [(u64, &[u8]); 4] = [
            (area + 0x20, b"\xff\xe0\xcc\xcc"),
            (area + PAGE + 0x60, b"\x41\xff\xe3\xcc"),
            (area + 2 * PAGE, b"data"),
            (area + 3 * PAGE + 0x20, b"\xff\xe0\xcc\xcc"),
        ];
        let mut bytes = Vec::new();
        for (opcode, (target, _)) in [0xe8, 0xe9, 0xe8].into_iter().zip(memory) {
            let displacement = (target - text - bytes.len() as u64 - 5) as u32;
            bytes.extend([&[opcode][..], &displacement.to_le_bytes()].concat());
        }
        let read = |address, length| match length {
            PAGE => Some(vec![0xcc; PAGE_SIZE]),
            _ => Some(memory.iter().find(|(at, _)| *at == address)?.1.to_vec()),
        };
        let found = find(&[CodeSegment { address: text, bytes }], read);
        assert_eq!(Vec::from_iter(found.iter().map(|page| page.address)), [area, area + PAGE]);
    }
}
