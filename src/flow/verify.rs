//! Checks the walk of a segment against libipt's block decoder.

use std::cell::Cell;

use super::event::{Branch, BranchKind, Event, Instructions};
use super::graph::Graph;
use super::sink::FlowSink;
use super::tally::Tally;
use super::trail::Trail;
use super::walker::walk;
use crate::pt::{OracleCode, Packet, Packets, Segment, decode_blocks};
use crate::recording::PSB;

const PSBEND: [u8; 2] = [0x02, 0x23];

pub enum Verdict {
    /// For this many instructions.
    Same(usize),
    /// libipt does not pop its return stack at an uncompressed return, and so went astray. Or it
    /// met a guest, or a packet or an instruction that is newer than it.
    NotComparable,
    /// After `agreed` instructions, the two went on at different addresses, or only one did.
    Different { agreed: usize, ours: Option<u64>, libipt: Option<u64> },
}

/// Every instruction up to the first error, after which the two decoders recover differently.
#[derive(Default)]
struct Transcript<'code> {
    instructions: Vec<(u64, &'code [u8])>,
    has_uncompressed_return: bool,
    /// Counts of instructions at which a compressed return followed an uncompressed one.
    doubtful_returns: Vec<usize>,
    has_failed: bool,
    has_newer_instruction: bool,
}

impl<'code> FlowSink<'code> for Transcript<'code> {
    const DETAILED: bool = true;

    fn event(&mut self, _: u64, event: Event) {
        self.has_failed |= matches!(event, Event::Gap(cause) if cause.is_error());
    }

    fn run(&mut self, _: u64, run: Instructions<'code>) {
        if !self.has_failed {
            self.has_newer_instruction |= run.instructions().any(|decoded| decoded.is_stand_in);
            let code_at = |address: u64| {
                (address, &run.code[address.wrapping_sub(run.start.address) as usize..])
            };
            self.instructions
                .extend(run.instructions().map(|decoded| code_at(decoded.instruction.ip())));
        }
    }

    fn branch(&mut self, _: u64, branch: Branch) {
        match branch.kind {
            BranchKind::Return { is_compressed: false } => self.has_uncompressed_return = true,
            BranchKind::Return { .. } if self.has_uncompressed_return => {
                self.doubtful_returns.push(self.instructions.len())
            }
            _ => {}
        }
    }
}

fn is_beyond_libipt(packet: Packet) -> bool {
    matches!(packet, Packet::Bbp { .. } | Packet::Trig { .. } | Packet::Pip { non_root: true, .. })
}

/// The trail's scope must be the whole recording.
pub fn verify(trail: &Trail, segment: &Segment, graph: &mut Graph) -> Verdict {
    // libipt reads up to a block ahead of what it has reported.
    const READ_AHEAD: usize = 1 << 16;
    let mut ours = Transcript::default();
    walk(trail, segment, graph, &mut ours, &mut Tally::default());

    // libipt has no notion of time or threads, so it is given the bytes that the walk found at each
    // address. It decides by itself which addresses to ask for.
    let (agreed, last_read) = (Cell::new(0), Cell::new(0));
    let memory = |address: u64| {
        let near = [last_read.get(), agreed.get()]
            .into_iter()
            .flat_map(|from| (from..ours.instructions.len()).take(2));
        let mut indices = near.chain((agreed.get()..ours.instructions.len()).take(READ_AHEAD));
        let index = indices.find(|&index| ours.instructions[index].0 == address);
        index
            .inspect(|&index| last_read.set(index))
            .map_or(&[][..], |index| ours.instructions[index].1)
    };

    let address = |index: usize| ours.instructions.get(index).map(|&(address, _)| address);
    let next_start = segment.next.as_ref().and_then(|next| next.psb.ip);
    let end = segment.next.as_ref().map_or(usize::MAX, |next| next.offset + next.psb.size);
    let mut bytes = trail.segments.bytes(segment.start.offset..end);
    // libipt starts only at a PSB, and a restart after a full ring has none.
    if !bytes.starts_with(&PSB) {
        bytes = [&PSB[..], &PSBEND, &bytes].concat().into();
    }
    let mut stray = None;
    decode_blocks(&bytes, trail.segments.errata, &OracleCode::Callback(&memory), |block| {
        let (first, last) = (address(agreed.get()), address(agreed.get() + block.count - 1));
        // libipt runs on past the end of the segment.
        let is_beyond = first.is_none() && (ours.has_failed || next_start == Some(block.first));
        if first == Some(block.first) && last.is_none_or(|last| last == block.last) {
            agreed.set(ours.instructions.len().min(agreed.get() + block.count));
            return last.is_some();
        }
        stray = (!is_beyond).then_some(block.first);
        false
    });

    let agreed = agreed.get();
    if agreed == ours.instructions.len() && stray.is_none() {
        Verdict::Same(agreed)
    } else if ours.doubtful_returns.contains(&agreed)
        || ours.has_newer_instruction
        || Packets::new(&bytes, trail.segments.errata)
            .starting_at(0)
            .any(|(packet, _)| is_beyond_libipt(packet))
    {
        Verdict::NotComparable
    } else {
        Verdict::Different { agreed, ours: address(agreed), libipt: stray }
    }
}
