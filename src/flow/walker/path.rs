//! The path that needs no packets: where the code leads from the current block by itself.

use super::state::{Walk, Walker};
use crate::flow::graph::Graph;
use crate::flow::mapped::MappedBlock;
use crate::flow::sink::FlowSink;
use crate::flow::tally::Doubt;
use crate::flow::terminator::Terminator;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Looks ahead to the first block that is `wanted` or needs a packet, and gives its distance
    /// too. `None` if the path circles for ever.
    #[inline(never)]
    pub(super) fn search_path(
        &mut self,
        wanted: impl Fn(&Graph, MappedBlock) -> bool,
    ) -> Option<(usize, MappedBlock)> {
        let (mut block, mut landmark, mut distance) = (self.block, self.block, 0_usize);
        loop {
            let edge = self.graph.block(block).terminator.only_edge();
            let Some(edge) = edge.filter(|_| !wanted(self.graph, block)) else {
                return Some((distance, block));
            };
            block = self.successor(block, edge);
            distance += 1;
            if block == landmark {
                return None;
            } else if distance.is_power_of_two() {
                landmark = block;
            }
        }
    }

    #[inline(never)]
    pub(super) fn pass_blocks(&mut self, count: usize) {
        for _ in 0..count {
            self.pass_direct_block();
        }
    }

    /// Runs everything before the instruction at `address`, or nothing if the path does not lead there.
    pub(super) fn walk_to(&mut self, address: u64) -> Walk {
        let found =
            self.search_path(|graph, block| graph.instructions_before(block, address).is_some());
        let (distance, block) = found.ok_or_else(|| self.mismatch())?;
        let count = self
            .graph
            .instructions_before(block, address)
            .ok_or_else(|| self.graph.block(block).mismatch())?;
        self.pass_blocks(distance);
        if count > 0 {
            self.execute_part(count);
            self.block = self.graph.find(address, &self.view, self.now);
        }
        if self.circles_unseen() {
            self.doubt(Doubt::Rounds(self.current().start.function));
        }
        Ok(())
    }

    /// Whether the path goes round for ever without a packet. Then an address on it does not say
    /// how many rounds came before.
    fn circles_unseen(&mut self) -> bool {
        let may_have_packet = |graph: &Graph, block| {
            matches!(graph.block(block).terminator, Terminator::WriteValue | Terminator::WriteCr3)
        };
        !*self.graph.reaches_packet(self.block) && self.search_path(may_have_packet).is_none()
    }

    /// Runs up to and through the instruction that a packet proves to have run, if it is in reach.
    pub(super) fn pass_instruction(&mut self, terminator: Terminator) {
        let is_it = |graph: &Graph, block| graph.block(block).terminator == terminator;
        if let Some((distance, block)) = self.search_path(is_it)
            && is_it(self.graph, block)
        {
            self.pass_blocks(distance + 1);
        }
    }
}
