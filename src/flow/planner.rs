//! Works out a shortcut the first time that a block is met with these outcomes.
//!
//! It follows only edges that the trace has shown to be taken, so no block is decoded in vain.

use super::event::{BranchKind, CallStyle};
use super::graph::{Graph, View};
use super::hops::Hop;
use super::mapped::MappedBlock;
use super::shortcut::{Action, Shortcut};
use super::terminator::{NEXT, TAKEN, Terminator};
use crate::image::Role;
use crate::pt::WINDOW;

/// The most blocks that may lie between two packets for the fast loop to pass them.
const MAX_DIRECT_BLOCKS: usize = 64;

pub struct Planner<'a, 'code> {
    pub graph: &'a mut Graph<'code>,
    pub view: &'a View,
    pub time: u64,
}

impl Planner<'_, '_> {
    /// Plans the shortcut from `start` for a window in which only the first `known` outcomes mean
    /// anything. False if it would need more of them.
    pub fn plan(&mut self, start: MappedBlock, window: usize, known: usize) -> bool {
        let scope = self.graph.block(start).scope;
        let mut shortcut =
            Shortcut { to: start.id, instructions: 0, outcomes: 0, action: Action::Stop };
        // One more than the shortcut uses, if the last one led where it cannot follow.
        let mut looked_at = 0;
        loop {
            let at = start.sibling(shortcut.to);
            let block = self.graph.block(at);
            let Some(instructions) = shortcut.instructions.checked_add(block.instructions) else {
                break;
            };
            let is_special = block.emulates_write || self.graph.is_watched(at);
            if block.scope != scope || is_special || !self.reaches_packet(at) {
                break;
            }
            let edge = match block.terminator {
                Terminator::Jump | Terminator::FallThrough => block.terminator.only_edge(),
                Terminator::Conditional if looked_at == WINDOW => None,
                Terminator::Conditional if looked_at == known => return false,
                Terminator::Conditional => {
                    looked_at += 1;
                    Some(window >> (WINDOW - looked_at) & 1)
                }
                _ => {
                    if let Some(action) = self.action_at_end(at) {
                        shortcut = Shortcut { instructions, action, ..shortcut };
                    }
                    None
                }
            };
            let Some(next) = edge.and_then(|edge| self.link(at, edge)) else { break };
            let place = self.graph.block(next).start;
            let action = match place.role {
                _ if place.function == block.start.function => Action::Continue,
                Role::SwitchesThreads => break,
                Role::Plain if place.is_entry() => Action::TailCall,
                Role::Stub => Action::JumpToStub,
                _ => Action::OtherJump,
            };
            shortcut = Shortcut { to: next.id, instructions, outcomes: looked_at as u8, action };
            if action != Action::Continue {
                break;
            }
        }
        self.graph.shortcuts[start.id as usize].set(window, looked_at, shortcut);
        true
    }

    /// Plans the hop through a watched block, if the next outcome is this. False if it has none.
    pub fn plan_hop(&mut self, from: MappedBlock, is_taken: bool) -> bool {
        let block = self.graph.block(from);
        let (edge, kind) = match block.terminator {
            Terminator::Conditional => {
                (is_taken.into(), is_taken.then_some(BranchKind::Conditional))
            }
            Terminator::Jump => (TAKEN, Some(BranchKind::Jump)),
            Terminator::FallThrough => (NEXT, None),
            _ => return false,
        };
        let is_plain = !block.emulates_write && self.reaches_packet(from);
        let Some(to) = is_plain.then(|| self.link(from, edge)).flatten() else { return false };
        let next = self.graph.block(to);
        let stays = next.start.function == block.start.function && next.scope == block.scope;
        let instructions = block.instructions;
        let key = (from.id, instructions, kind.map(|kind| (kind, Some(to.id))));
        let (edge, is_stub) = self.graph.edge_id(from, key);
        let can_hop = stays && !is_stub && self.graph.is_watched(to);
        let Some(hops) = self.graph.hops.as_mut().filter(|_| can_hop) else { return false };
        let outcomes = (block.terminator == Terminator::Conditional).into();
        let hop = Hop { to: to.id, edge, weight: instructions.into(), instructions, outcomes };
        match (&mut hops.by_outcome[from.id as usize], outcomes) {
            (both, 0) => *both = [hop; 2],
            (both, _) => both[usize::from(is_taken)] = hop,
        }
        true
    }

    /// `None` if the block's last instruction is for the general walk.
    fn action_at_end(&mut self, at: MappedBlock) -> Option<Action> {
        let block = self.graph.block(at);
        match block.terminator {
            Terminator::Return => Some(Action::Return),
            Terminator::IndirectCall => Some(Action::IndirectCall),
            Terminator::IndirectJump => Some(Action::IndirectJump),
            // The CPU leaves a call to the next instruction off its stack.
            Terminator::Call if block.target != block.end() => {
                let callee = self.link(at, TAKEN)?;
                let callee = self.graph.block(callee);
                self.graph.links[at.id as usize].callee = callee.start.function;
                Some(match (block.call_style(&callee), callee.start.role) {
                    (CallStyle::Normal, Role::Plain) => Action::Call,
                    (CallStyle::Normal, Role::Stub) => Action::CallStub,
                    (CallStyle::Redirect, role) if role != Role::Unnamed => Action::CallRedirect,
                    _ => Action::OtherCall,
                })
            }
            _ => None,
        }
    }

    /// The block at the end of an edge, if it will be the same every time.
    fn link(&mut self, from: MappedBlock, edge: usize) -> Option<MappedBlock> {
        self.graph.successor(from, edge, self.view, self.time);
        self.graph.linked(from, edge)
    }

    /// Whether the code from `start` on soon needs a packet. The fast loop relies on that to end.
    fn reaches_packet(&mut self, start: MappedBlock) -> bool {
        let mut at = start;
        for _ in 0..MAX_DIRECT_BLOCKS {
            if *self.graph.reaches_packet(at) {
                *self.graph.reaches_packet(start) = true;
                return true;
            }
            let edge = self.graph.block(at).terminator.only_edge();
            let Some(next) = edge.and_then(|edge| self.link(at, edge)) else { break };
            at = next;
        }
        false
    }
}
