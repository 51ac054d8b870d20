//! The blocks decoded so far, linked by index so that the walk rarely looks an address up.
//!
//! A graph belongs to one worker at a time and outlives its chunks, so it needs no lock.

use std::ops::Index;

use rustc_hash::FxHashMap;

use super::block::{Block, Detail};
use super::classify::{self, Ending};
use super::event::{CallStyle, Instructions};
use super::steps::{Action, Fork, Step};
use crate::image::{Code, Images, Location, ScopeId};
use crate::pt::Mode;
use crate::recording::{Capture, SpaceId};

pub type BlockId = u32;
pub const UNLINKED: BlockId = BlockId::MAX;

/// The indices of a block's two edges.
pub const NEXT: usize = 0;
pub const TAKEN: usize = 1;

/// How many direct branches in a row the fast loop takes on trust.
const MAX_LOOK_AHEAD: u32 = 16;
const RECENT_TARGETS: usize = 1 << 12;
/// About 60 MB. A graph that grows beyond it is started afresh.
const MAX_BLOCKS: usize = 400_000;

/// One address space in one mode, during a time in which its mappings do not change.
#[derive(Clone, Copy)]
pub struct View {
    pub id: u32,
    pub space: SpaceId,
    pub mode: Mode,
    /// When the mappings next change.
    pub until: u64,
}

pub struct Node {
    pub block: Block,
    pub edges: [BlockId; 2],
    /// Valid once the taken edge of a direct call has been followed.
    pub call_style: CallStyle,
}

#[derive(Clone, Copy)]
struct Recent {
    address: u64,
    view: u32,
    block: BlockId,
}

#[inline(always)]
fn slot(address: u64) -> usize {
    (address ^ address >> 12) as usize % RECENT_TARGETS
}

type Key = (u64, Location, Mode, Option<(u64, usize)>);

pub struct Graph<'code> {
    capture: &'code Capture,
    images: &'code Images,
    detail: Detail,
    forks: Vec<Fork>,
    steps: Vec<Step>,
    scopes: Vec<ScopeId>,
    nodes: Vec<Node>,
    sources: Vec<Code<'code>>,
    by_key: FxHashMap<Key, BlockId>,
    /// A direct-mapped cache of the targets of indirect branches.
    recent: Box<[Recent; RECENT_TARGETS]>,
    view_ids: FxHashMap<(SpaceId, u64, Mode), u32>,
}

impl Index<BlockId> for Graph<'_> {
    type Output = Node;

    #[inline(always)]
    fn index(&self, id: BlockId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl<'code> Graph<'code> {
    pub fn new(capture: &'code Capture, images: &'code Images, detail: Detail) -> Self {
        Self {
            capture,
            images,
            detail,
            forks: Vec::new(),
            steps: Vec::new(),
            scopes: Vec::new(),
            nodes: Vec::new(),
            sources: Vec::new(),
            by_key: FxHashMap::default(),
            recent: Box::new(
                [Recent { address: 0, view: u32::MAX, block: UNLINKED }; RECENT_TARGETS],
            ),
            view_ids: FxHashMap::default(),
        }
    }

    /// Forgets every block if there are too many. No walk may be under way.
    pub fn trim(&mut self) {
        if self.nodes.len() > MAX_BLOCKS {
            *self = Self::new(self.capture, self.images, self.detail);
        }
    }

    pub fn view(&mut self, space: SpaceId, mode: Mode, time: u64) -> View {
        let period = self.capture.history.tasks.spaces.stable_period(space, time);
        let count = self.view_ids.len() as u32;
        let id = *self.view_ids.entry((space, period.start, mode)).or_insert(count);
        View { id, space, mode, until: period.end }
    }

    #[inline(always)]
    pub fn short_cuts(&self) -> (&[Fork], &[Step]) {
        (&self.forks, &self.steps[..self.forks.len()])
    }

    #[inline(always)]
    pub fn scope(&self, block: BlockId) -> ScopeId {
        self.scopes[block as usize]
    }

    /// The block that starts at `address` if it was found lately, or else [`UNLINKED`].
    #[inline(always)]
    pub fn find_recent(&self, address: u64, view: u32) -> BlockId {
        let recent = &self.recent[slot(address)];
        if recent.address == address && recent.view == view { recent.block } else { UNLINKED }
    }

    /// The block that starts at `address`.
    pub fn find(&mut self, address: u64, view: &View, time: u64) -> BlockId {
        let mut block = self.find_recent(address, view.id);
        if block == UNLINKED {
            block = self.find_or_decode(address, view, time);
            if self.sources[block as usize].patched.is_none() {
                self.recent[slot(address)] = Recent { address, view: view.id, block };
            }
        }
        block
    }

    #[inline(never)]
    fn find_or_decode(&mut self, address: u64, view: &View, time: u64) -> BlockId {
        let source =
            self.images.code(&self.capture.history.tasks.spaces, view.space, address, time);
        *self.by_key.entry((address, source.location, view.mode, source.patched)).or_insert_with(
            || {
                let block = Block::decode(self.images, source, address, view.mode, self.detail);
                self.forks.push(Fork::default());
                self.scopes.push(block.scope);
                self.steps.push(Step::new(&block));
                self.nodes.push(Node {
                    block,
                    edges: [UNLINKED; 2],
                    call_style: CallStyle::Normal,
                });
                self.sources.push(source);
                self.nodes.len() as BlockId - 1
            },
        )
    }

    /// Looks up the block at the end of an edge, and links the two if that will hold for good: they
    /// are loaded together, and the second will not be patched behind the first one's back.
    pub fn link(&mut self, from: BlockId, edge: usize, view: &View, time: u64) -> BlockId {
        self.link_ahead(from, edge, view, time, MAX_LOOK_AHEAD)
    }

    /// Also links up to `reach` direct branches beyond the edge, to see whether it is plain.
    fn link_ahead(
        &mut self,
        from: BlockId,
        edge: usize,
        view: &View,
        time: u64,
        reach: u32,
    ) -> BlockId {
        let block = self[from].block;
        let to =
            self.find_or_decode(if edge == TAKEN { block.target } else { block.end() }, view, time);
        let next = self[to].block;
        let is_call = edge == TAKEN && block.ending == Ending::Call;
        if is_call {
            self.nodes[from as usize].call_style = block.call_style(&next);
        }
        let bias = |block: &Block| block.start.address.wrapping_sub(block.start.location.to_bits());
        let patched = self.sources[to as usize].patched;
        if bias(&block) != bias(&next)
            || patched.is_some_and(|_| patched != self.sources[from as usize].patched)
        {
            return to;
        }
        self.nodes[from as usize].edges[edge] = to;

        if let Some(onward) = next.ending.only_edge()
            && self[to].edges[onward] == UNLINKED
            && reach > 0
        {
            self.link_ahead(to, onward, view, time, reach - 1);
        }
        let is_plain = if is_call {
            self[from].call_style == CallStyle::Normal
                && self.steps[to as usize].is_plain
                && block.target != block.end()
        } else {
            block.start.function == next.start.function
        };
        if is_plain
            && !block.emulates_write
            && (!block.ending.needs_no_packet() || edge == NEXT || self.soon_needs_packet(to))
        {
            self.add_step(from, edge, to);
        }
        to
    }

    fn soon_needs_packet(&self, start: BlockId) -> bool {
        let onward = |&block: &BlockId| {
            Some(self[block].edges[self[block].block.ending.only_edge()?])
                .filter(|&next| next != UNLINKED)
        };
        let mut path = std::iter::successors(Some(start), onward).take(MAX_LOOK_AHEAD as usize);
        path.any(|block| !self[block].block.ending.needs_no_packet())
    }

    fn add_step(&mut self, from: BlockId, edge: usize, to: BlockId) {
        let beyond = self.steps[to as usize];
        let skipped = beyond.instructions.checked_add(beyond.skipped[TAKEN]);
        let ending = self[from].block.ending;
        let scope =
            if (ending, edge) == (Ending::Call, TAKEN) { ScopeId::NONE } else { self.scope(from) };
        let skips = beyond.action == Action::Jump
            && beyond.next[TAKEN] != UNLINKED
            && self.scope(to) == scope;
        // To the fast loop, falling through is a jump.
        let edge = if ending == Ending::FallThrough { TAKEN } else { edge };
        let step = &mut self.steps[from as usize];
        (step.next[edge], step.skipped[edge]) =
            skipped.filter(|_| skips).map_or((to, 0), |skipped| (beyond.next[TAKEN], skipped));
        if ending == Ending::Conditional {
            self.forks[from as usize].set(
                edge,
                step.next[edge],
                u32::from(step.instructions) + u32::from(step.skipped[edge]),
            );
        }
    }

    /// A block's first `count` instructions.
    pub fn run(&self, id: BlockId, count: usize) -> Instructions<'code> {
        let block = &self[id].block;
        Instructions {
            start: block.start,
            count,
            mode: block.mode,
            code: self.sources[id as usize].bytes,
        }
    }

    /// How many of a block's instructions come before the one at `address`, if it has one there.
    pub fn instructions_before(&self, id: BlockId, address: u64) -> Option<usize> {
        let block = &self[id].block;
        match address.wrapping_sub(block.start.address) {
            0 => Some(0),
            offset if offset < block.size.into() => self
                .run(id, block.instructions.into())
                .instructions()
                .position(|instruction| instruction.ip() == address),
            _ => None,
        }
    }
}

impl<'code> Instructions<'code> {
    pub fn instructions(&self) -> impl Iterator<Item = iced_x86::Instruction> + use<'code> {
        classify::decoder(self.code, self.start.address, self.mode).into_iter().take(self.count)
    }
}
