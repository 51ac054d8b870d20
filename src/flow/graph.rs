//! The blocks that one worker has met, linked by index so that the walk rarely looks an address up.
//!
//! A graph belongs to one worker at a time and outlives its chunks, so it needs no lock. It holds no
//! addresses, so processes that map a file at different ones share its blocks and their links.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::block::Block;
use super::block_cache::{BlockCache, BlockKey};
use super::event::Instructions;
use super::hops::{EdgeKey, Hop, Hops};
use super::instructions::{Decoded, InstructionReader};
use super::mapped::{BlockId, MappedBlock, UNLINKED};
use super::recent_targets::RecentTargets;
use super::shortcut::{BlockLinks, Shortcuts};
use super::terminator::TAKEN;
use super::watch::{Edge, EdgeId, Watch};
use crate::image::{Code, Images, Role};
use crate::pt::{BranchQueue, Mode, Scanner};
use crate::recording::SpaceId;

/// As many as a short trace runs. Room for them fills about one huge page.
const USUAL_BLOCKS: usize = 1 << 13;
/// About 300 MB, and some 20 MB of code that ran. A graph that grows beyond it is linked afresh.
const MAX_BLOCKS: usize = 1 << 20;

/// One address space in one mode, during a time in which its mappings do not change.
#[derive(Clone, Copy)]
pub struct View {
    pub id: u32,
    pub space: SpaceId,
    pub mode: Mode,
    /// When the mappings next change.
    pub until: u64,
}

struct Node<'code> {
    /// With no bias.
    block: Block,
    bytes: &'code [u8],
    /// See [`crate::image::Code::patched`].
    patched: Option<(u64, usize)>,
    /// It is known that the walk cannot go round in circles from here without a packet.
    reaches_packet: bool,
}

pub struct Graph<'code> {
    blocks: BlockCache<'code>,
    /// These three are indexed by block.
    nodes: Vec<Node<'code>>,
    pub(super) links: Vec<BlockLinks>,
    pub(super) shortcuts: Vec<Shortcuts>,
    /// Set while a pass watches some functions.
    pub(super) hops: Option<Hops>,
    by_key: FxHashMap<BlockKey, BlockId>,
    pub(super) recent: Box<RecentTargets>,
    view_ids: FxHashMap<(SpaceId, u64, Mode), u32>,
    /// Kept from one walk to the next, because it is large.
    queue: Option<Box<BranchQueue>>,
    pub(super) scanner: Scanner,
}

impl<'code> Graph<'code> {
    pub fn new(blocks: &BlockCache<'code>) -> Self {
        Self {
            blocks: blocks.clone(),
            nodes: Vec::with_capacity(USUAL_BLOCKS),
            links: Vec::with_capacity(USUAL_BLOCKS),
            shortcuts: Vec::with_capacity(USUAL_BLOCKS),
            hops: None,
            by_key: FxHashMap::default(),
            recent: RecentTargets::new(),
            view_ids: FxHashMap::default(),
            queue: None,
            scanner: Scanner::fastest(),
        }
    }

    /// Forgets every block if there are too many. No walk may be under way.
    pub(super) fn trim(&mut self) {
        if self.nodes.len() > MAX_BLOCKS {
            let hops = self.hops.take().map(|hops| Hops::new(hops.watch));
            *self = Self { hops, ..Self::new(&self.blocks) };
        }
    }

    /// Makes shortcuts stop at the blocks that `watch` covers, and at no others.
    pub fn set_watch(&mut self, watch: Option<&Arc<Watch>>) {
        if self.hops.as_ref().map(|hops| Arc::as_ptr(&hops.watch)) != watch.map(Arc::as_ptr) {
            self.hops = watch.cloned().map(Hops::new);
            for (id, shortcuts) in (0..).zip(&mut self.shortcuts) {
                *shortcuts = Shortcuts::unplanned(id);
            }
        }
    }

    /// It also gives every block so far its place among the hops.
    #[inline]
    pub(super) fn is_watched(&mut self, block: MappedBlock) -> bool {
        let Some(Hops { watch, is_watched, by_outcome, .. }) = &mut self.hops else { return false };
        if is_watched.len() < self.nodes.len() {
            let covers = |node: &Node| watch.covers(node.block.start.function, self.blocks.images);
            is_watched.extend(self.nodes[is_watched.len()..].iter().map(covers));
            by_outcome.resize(self.nodes.len(), [Hop::NONE; 2]);
        }
        is_watched[block.id as usize]
    }

    /// The number of an edge out of a watched block, and whether that is a stub's.
    pub(super) fn edge_id(&mut self, block: MappedBlock, key: EdgeKey) -> (EdgeId, bool) {
        let Node { block: Block { start, size, mode, .. }, bytes, .. } =
            self.nodes[block.id as usize];
        let is_stub = matches!(start.role, Role::Stub | Role::LazyBinder);
        let Some(Hops { watch, edge_ids, .. }) = &mut self.hops else { return (0, is_stub) };
        let (_, instructions, branch) = key;
        let number = || {
            let target = |to: BlockId| self.nodes[to as usize].block.start.into();
            let is_in_file = !self.blocks.images.file_code(start.location).is_empty();
            watch.number(Edge {
                start: start.location,
                function: start.function,
                is_stub,
                address: if is_in_file { 0 } else { start.address.wrapping_add(block.bias) },
                mode,
                code: bytes[..size.into()].into(),
                instructions,
                branch: branch.map(|(kind, to)| (kind, to.map(target))),
            })
        };
        (*edge_ids.entry(key).or_insert_with(number), is_stub)
    }

    pub(super) fn images(&self) -> &'code Images {
        self.blocks.images
    }

    pub(super) fn take_queue(&mut self) -> Box<BranchQueue> {
        self.queue.take().unwrap_or_else(BranchQueue::new)
    }

    pub(super) fn put_back(&mut self, queue: Box<BranchQueue>) {
        self.queue = Some(queue);
    }

    pub(super) fn view(&mut self, space: SpaceId, mode: Mode, time: u64) -> View {
        let period = self.blocks.capture.history.tasks.spaces.stable_period(space, time);
        let count = self.view_ids.len() as u32;
        let id = *self.view_ids.entry((space, period.start, mode)).or_insert(count);
        View { id, space, mode, until: period.end }
    }

    /// The block, with its run-time addresses.
    #[inline(always)]
    pub(super) fn block(&self, block: MappedBlock) -> Block {
        self.nodes[block.id as usize].block.moved_by(block.bias)
    }

    /// The block that starts at `address`.
    pub(super) fn find(&mut self, address: u64, view: &View, time: u64) -> MappedBlock {
        if let Some(recent) = self.recent.find(address, view.id) {
            return recent.block();
        }
        let found = self.look_up(address, view, time);
        let Node { block, patched, .. } = &self.nodes[found.id as usize];
        if patched.is_none() {
            self.recent.insert(block.moved_by(found.bias).start, view.id, found);
        }
        found
    }

    pub(super) fn reaches_packet(&mut self, block: MappedBlock) -> &mut bool {
        &mut self.nodes[block.id as usize].reaches_packet
    }

    #[inline(never)]
    fn look_up(&mut self, address: u64, view: &View, time: u64) -> MappedBlock {
        self.add(self.code(address, view, time), address, view)
    }

    pub(super) fn code(&self, address: u64, view: &View, time: u64) -> Code<'code> {
        let spaces = &self.blocks.capture.history.tasks.spaces;
        self.blocks.images.code(spaces, view.space, address, time)
    }

    fn add(&mut self, source: Code<'code>, address: u64, view: &View) -> MappedBlock {
        let key = BlockKey::new(&source, address, view.mode);
        let id = *self.by_key.entry(key).or_insert_with(|| {
            let block = self.blocks.get(key, source, address, view.mode);
            self.links.push(BlockLinks::new(&block));
            self.shortcuts.push(Shortcuts::unplanned(self.nodes.len() as BlockId));
            let reaches_packet = !block.terminator.needs_no_packet();
            self.nodes.push(Node {
                block,
                bytes: source.bytes,
                patched: source.patched,
                reaches_packet,
            });
            self.nodes.len() as BlockId - 1
        });
        MappedBlock { id, bias: address.wrapping_sub(source.location.to_bits()) }
    }

    /// The block at the end of an edge, if the two have been linked.
    #[inline(always)]
    pub(super) fn linked(&self, from: MappedBlock, edge: usize) -> Option<MappedBlock> {
        let to = self.links[from.id as usize].edges[edge];
        (to != UNLINKED).then(|| from.sibling(to))
    }

    /// The block at the end of an edge.
    #[inline(always)]
    pub(super) fn successor(
        &mut self,
        from: MappedBlock,
        edge: usize,
        view: &View,
        time: u64,
    ) -> MappedBlock {
        self.linked(from, edge).unwrap_or_else(|| self.link(from, edge, view, time))
    }

    /// Looks up the block at the end of an edge, and links the two if that will hold for good: they
    /// are loaded together, and the second will not be patched behind the first one's back.
    fn link(&mut self, from: MappedBlock, edge: usize, view: &View, time: u64) -> MappedBlock {
        let block = self.block(from);
        let address = if edge == TAKEN { block.target } else { block.end() };
        let mut source = self.code(address, view, time);
        // A branch that was patched may well lead to a module that came after the copy was made.
        if edge == TAKEN && self.nodes[from.id as usize].patched.is_none() {
            source = self.blocks.images.or_kernel_thunk(source);
        }
        let to = self.add(source, address, view);
        let patched = |block: MappedBlock| self.nodes[block.id as usize].patched;
        if to.bias == from.bias && (patched(to).is_none() || patched(to) == patched(from)) {
            self.links[from.id as usize].edges[edge] = to.id;
        }
        to
    }

    /// A block's first `count` instructions.
    pub(super) fn run(&self, block: MappedBlock, count: usize) -> Instructions<'code> {
        let Block { start, mode, .. } = self.block(block);
        Instructions { start, count, mode, code: self.nodes[block.id as usize].bytes }
    }

    /// How many of a block's instructions come before the one at `address`, if it has one there.
    pub(super) fn instructions_before(&self, block: MappedBlock, address: u64) -> Option<usize> {
        let Block { start, size, instructions, .. } = self.block(block);
        match address.wrapping_sub(start.address) {
            0 => Some(0),
            offset if offset < size.into() => self
                .run(block, instructions.into())
                .instructions()
                .position(|decoded| decoded.instruction.ip() == address),
            _ => None,
        }
    }
}

impl<'code> Instructions<'code> {
    pub fn instructions(&self) -> impl Iterator<Item = Decoded> + use<'code> {
        InstructionReader::new(self.code, self.start.address, self.mode).take(self.count)
    }
}
