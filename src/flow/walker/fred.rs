//! FRED, with which the kernel has one entry for faults, interrupts and system calls, and one exit.

use std::collections::VecDeque;

use super::state::Walker;
use crate::flow::mapped::MappedBlock;
use crate::flow::sink::FlowSink;
use crate::flow::terminator::{NEXT, TAKEN, Terminator};
use crate::image::Handled;
use crate::pt::{Packet, Packets};

/// Both are several times what the kernel takes to reach a handler.
const LOOK_AHEAD_BYTES: usize = 512;
const LOOK_AHEAD_BLOCKS: usize = 64;

const ERETU: [u8; 4] = [0xf3, 0x0f, 0x01, 0xca];
const SYSCALL: [u8; 2] = [0x0f, 0x05];

#[derive(Clone, Copy)]
enum Traced {
    Outcome(bool),
    Target(u64),
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Looks ahead from the kernel's entry to the handler that it picks. `None` for an interrupt.
    pub(super) fn handled_after(&mut self, entry: MappedBlock) -> Option<Handled> {
        let (mut traced, mut callers, mut at) = (self.branches_ahead(), Vec::new(), entry);
        for _ in 0..LOOK_AHEAD_BLOCKS {
            let block = self.graph.block(at);
            if let Some(handled) = self.graph.images().handled_by(block.start.function) {
                return Some(handled);
            }
            if matches!(block.terminator, Terminator::Call | Terminator::IndirectCall) {
                callers.push(at);
            }
            let caller = callers.pop_if(|_| block.terminator == Terminator::Return);
            let target = traced.iter().position(|branch| matches!(branch, Traced::Target(_)));
            // A TIP may come after the outcomes of later branches.
            let next = match block.terminator {
                Terminator::Conditional | Terminator::Return => traced.pop_front(),
                Terminator::IndirectCall | Terminator::IndirectJump => traced.remove(target?),
                _ => None,
            };
            at = match (block.terminator, next) {
                (Terminator::Return, Some(Traced::Outcome(_))) => self.successor(caller?, NEXT),
                (_, Some(Traced::Outcome(is_taken))) => {
                    self.successor(at, if is_taken { TAKEN } else { NEXT })
                }
                (_, Some(Traced::Target(target))) => self.graph.find(target, &self.view, self.now),
                (terminator, None) => self.successor(at, terminator.only_edge()?),
            };
        }
        None
    }

    /// Up to the next event. They may lie beyond the segment.
    fn branches_ahead(&self) -> VecDeque<Traced> {
        let start = self.segment.start.offset + self.packets.offset;
        let bytes = self.trail.segments.bytes(start..start + LOOK_AHEAD_BYTES);
        let (mut traced, mut last_ip, mut is_in_psb) = (VecDeque::new(), self.last_ip, false);
        for packet in Packets::new(&bytes, self.errata).ahead() {
            match (packet, packet.follow_ip(&mut last_ip)) {
                (Packet::Tnt { bits, count }, _) => {
                    traced.extend((0..count).rev().map(|bit| Traced::Outcome(bits >> bit & 1 == 1)))
                }
                (Packet::Tip(_), Some(target)) => traced.push_back(Traced::Target(target)),
                (Packet::Psb | Packet::PsbEnd, _) => is_in_psb = packet == Packet::Psb,
                (Packet::Fup(_), _) if is_in_psb => {}
                (Packet::Ovf | Packet::Fup(_) | Packet::TipPgd(_), _) => break,
                _ => {}
            }
        }
        traced
    }

    /// Whether the current block ends in an ERETU that goes to just after a SYSCALL.
    pub(super) fn is_eretu_after_system_call(&self, target: u64) -> bool {
        let code = self.graph.run(self.block, 0).code;
        code[..self.current().size.into()].ends_with(&ERETU)
            && self
                .graph
                .code(target.wrapping_sub(2), &self.view, self.now)
                .bytes
                .starts_with(&SYSCALL)
    }
}
