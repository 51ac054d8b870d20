//! The edges of a watch, decoded once for the emulator.

use std::sync::Arc;

use iced_x86::FlowControl;
use rustc_hash::FxHashMap;

use super::emulator::Operation;
use crate::flow::{EdgeId, Watch};
use crate::image::{Images, Location};

pub struct Block {
    pub function: Location,
    start: Location,
    /// At their linked addresses. Empty for a stub, which is no part of its caller's code.
    pub operations: Vec<Operation>,
    /// The linked address that ran next, if that is known.
    pub next: Option<u64>,
}

impl Block {
    pub fn location_of(&self, operation: &Operation) -> Location {
        self.start.plus(operation.instruction.ip() - self.operations[0].instruction.ip())
    }

    /// Its last instruction, if that calls or chooses a way.
    pub fn decision(&self) -> Option<&Operation> {
        self.operations.last().filter(|last| {
            use FlowControl::{Call, ConditionalBranch, IndirectBranch, IndirectCall};
            let flow = last.instruction.flow_control();
            matches!(flow, Call | IndirectCall | ConditionalBranch | IndirectBranch)
        })
    }

    pub fn calls(&self) -> bool {
        let flow = self.operations.last().map(|last| last.instruction.flow_control());
        matches!(flow, Some(FlowControl::Call | FlowControl::IndirectCall))
    }
}

#[derive(Default)]
pub struct Blocks(FxHashMap<EdgeId, Arc<Block>>);

impl Blocks {
    pub fn get(&mut self, id: EdgeId, watch: &Watch, images: &Images) -> &Arc<Block> {
        self.0.entry(id).or_insert_with(|| {
            let edge = watch.with_edges(|edges| edges[id as usize].clone());
            let count = if edge.is_stub { 0 } else { edge.instructions.into() };
            let decoded = edge.decode(images.linked_address(edge.start)).take(count);
            let operations = Vec::from_iter(decoded.map(|it| Operation::new(it.instruction)));
            let next = edge.outcome().and_then(|outcome| match outcome.target {
                Some(target) => Some(images.linked_address(target.location)),
                None => Some(operations.last()?.instruction.next_ip()),
            });
            Arc::new(Block { function: edge.function, start: edge.start, operations, next })
        })
    }
}
