//! Finds out whether a return that is not compressed still pops the CPU's compression stack.
//!
//! perf and ptrace-rs assume that it does, and libipt that it does not. The probe makes one such
//! return, as a retpoline does, and then an ordinary one. That is compressed only after a pop.

use crate::pt::{Packet, Packets, Segments};
use crate::recording::Capture;

pub const ROUNDS: usize = 5000;
/// The bits of an address that are the same in every run of a program.
const IN_PAGE: u64 = 0xfff;

std::arch::global_asm!(
    ".text",
    ".globl self_test_probes, self_test_diverted",
    ".type self_test_probes, @function",
    // The loop is here so that its call is surely direct.
    "self_test_probes:",
    "    call self_test_returns",
    "    dec rdi",
    "    jnz self_test_probes",
    "    ret",
    ".size self_test_probes, . - self_test_probes",
    ".type self_test_returns, @function",
    "self_test_returns:",
    "    call 2f",
    "    ud2",
    "self_test_diverted:",
    "    ret",
    "2:  add qword ptr [rsp], 2",
    "    ret",
    ".size self_test_returns, . - self_test_returns",
);

// SAFETY: both are defined above. The function changes only its argument and the flags, and returns with its stack level.
unsafe extern "C" {
    safe fn self_test_probes(rounds: usize);
    safe static self_test_diverted: u8;
}

pub fn run() {
    self_test_probes(ROUNDS);
}

/// The number of diverted returns in the trace, and of those that a compressed one follows.
pub fn count(capture: &Capture) -> (usize, usize) {
    let diverted = (&raw const self_test_diverted).addr() as u64 & IN_PAGE;
    let (mut seen, mut compressed) = (0, 0);
    for span in capture.streams.iter().flat_map(|stream| &stream.spans) {
        let segments = Segments::new(capture, span);
        for segment in segments.within(0..span.len()) {
            let packets = Packets::new(&segment.bytes, segments.errata);
            let (more, of_those) = count_in(packets.ahead(), diverted);
            (seen, compressed) = (seen + more, compressed + of_those);
        }
    }
    (seen, compressed)
}

/// A CPU may defer a TIP past a TNT, so outcomes prove nothing. But the loop has no other
/// indirect branch, so a compressed return leaves two diverted ones with no TIP between them.
fn count_in(packets: impl Iterator<Item = Packet>, diverted: u64) -> (usize, usize) {
    let are_diverted = Vec::from_iter(packets.filter_map(|packet| match packet {
        Packet::Tip(target) => Some(target.bits & IN_PAGE == diverted),
        _ => None,
    }));
    let count = |pair: [bool; 2]| are_diverted.windows(2).filter(|found| **found == pair).count();
    (count([true, true]) + count([true, false]), count([true, true]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_cpu_are_told_apart() {
        const TAKEN: &[u8] = &[0b110];
        let (diverted, back) = (&[0x2d, 0x07, 0x51][..], &[0x2d, 0x30, 0x52][..]);
        let count = |round: &[&[u8]]| {
            let bytes = round.concat().repeat(10);
            count_in(Packets::new(&bytes, crate::pt::Errata::of(None)).ahead(), 0x107)
        };
        assert_eq!(count(&[diverted, TAKEN, TAKEN]), (9, 9));
        assert_eq!(count(&[diverted, back, TAKEN]), (10, 0));
    }
}
