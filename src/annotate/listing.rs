//! One function's instructions, those that never ran included, each with what it cost.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::FlowControl;
use rustc_hash::FxHashMap;

use super::counts::{CountedEdge, Counts};
use super::tally::{Away, EdgeCost};
use crate::flow::{BranchKind, Decoded, Edge, Target, decode};
use crate::image::{Images, Location, Role};
use crate::pt::Mode;

/// A function that claims to be larger has a damaged symbol, and only what ran of it is listed.
const MAX_BYTES: u64 = 16 << 20;

/// What an instruction did in one column: the whole, or one group of calls.
#[derive(Clone, Default)]
pub struct Activity {
    pub count: u64,
    pub ticks: u64,
    pub timestamps: u64,
    pub away: Away,
    /// How often it branched, within the traced code or out of it.
    pub taken: u64,
    pub targets: FxHashMap<Target, u64>,
}

pub struct Instruction {
    pub location: Location,
    /// At its linked address, or at its run-time one if it is in no file.
    pub decoded: Decoded,
    pub columns: Vec<Activity>,
}

impl Instruction {
    pub fn address(&self) -> u64 {
        self.decoded.instruction.ip()
    }

    pub fn flow(&self) -> FlowControl {
        self.decoded.instruction.flow_control()
    }

    pub fn is_conditional(&self) -> bool {
        self.flow() == FlowControl::ConditionalBranch
    }

    /// System calls too.
    pub fn is_call(&self) -> bool {
        matches!(self.flow(), FlowControl::Call | FlowControl::IndirectCall)
    }

    pub fn is_indirect(&self) -> bool {
        matches!(self.flow(), FlowControl::IndirectCall | FlowControl::IndirectBranch)
    }

    /// The location of the next one.
    pub fn end(&self) -> Location {
        self.location.plus(self.decoded.instruction.len() as u64)
    }

    /// Where it jumps to, if the instruction says.
    fn jump_target(&self) -> Option<Location> {
        let is_jump = self.is_conditional() || self.flow() == FlowControl::UnconditionalBranch;
        let distance = self.decoded.instruction.near_branch_target().wrapping_sub(self.address());
        is_jump.then(|| self.location.plus(distance))
    }
}

pub struct Listing {
    pub function: Location,
    pub columns: usize,
    /// In the order of their locations.
    pub instructions: Vec<Instruction>,
}

struct Builder<'a> {
    images: &'a Images,
    columns: usize,
    /// By offset.
    instructions: BTreeMap<u64, Instruction>,
}

impl Listing {
    pub fn new(counts: &Counts, function: Location, images: &Images) -> Self {
        let (edges, columns) = (counts.edges(function), counts.columns);
        let mut builder = Builder { images, columns, instructions: BTreeMap::new() };
        edges.iter().for_each(|edge| builder.add_edge(edge));
        let is_32_bit = images.elf(function.image()).is_some_and(|elf| !elf.is_64_bit());
        let by_file = if is_32_bit { Mode::Bits32 } else { Mode::Bits64 };
        builder.add_unrun(function, edges.first().map_or(by_file, |first| first.edge.mode));
        edges.iter().for_each(|edge| builder.add_time_before(edge));
        Self { function, columns, instructions: builder.instructions.into_values().collect() }
    }

    pub fn index_of(&self, location: Location) -> Option<usize> {
        let bits = |instruction: &Instruction| instruction.location.to_bits();
        self.instructions.binary_search_by_key(&location.to_bits(), bits).ok()
    }

    /// How often its first instruction ran, other than by a jump from within.
    pub fn entries(&self, column: usize) -> u64 {
        let jumps = self
            .instructions
            .iter()
            .filter(|instruction| instruction.jump_target() == Some(self.function));
        let first = self.index_of(self.function).map(|index| &self.instructions[index]);
        let runs = first.map_or(0, |first| first.columns[column].count);
        runs.saturating_sub(jumps.map(|jump| jump.columns[column].taken).sum())
    }
}

impl Builder<'_> {
    fn at(&mut self, location: Location, decoded: Decoded) -> &mut Instruction {
        let new =
            || Instruction { location, decoded, columns: vec![Activity::default(); self.columns] };
        self.instructions.entry(location.offset()).or_insert_with(new)
    }

    fn add_edge(&mut self, CountedEdge { edge, costs }: &CountedEdge) {
        let address =
            if edge.address == 0 { self.images.linked_address(edge.start) } else { edge.address };
        let mut instructions = edge.decode(address).peekable();
        while let Some(decoded) = instructions.next() {
            let location = edge.start.plus(decoded.instruction.ip().wrapping_sub(address));
            let is_last = instructions.peek().is_none();
            for (activity, cost) in self.at(location, decoded).columns.iter_mut().zip(costs) {
                activity.add(edge, cost, is_last);
            }
        }
    }

    /// It belongs to the call that returned to the edge, or else to the interrupted instruction.
    fn add_time_before(&mut self, CountedEdge { edge, costs }: &CountedEdge) {
        let mut nearest = self.instructions.range_mut(..=edge.start.offset()).rev().map(|it| it.1);
        let (first, before) = (nearest.next(), nearest.next());
        let call = before.filter(|it| it.is_call() && it.end() == edge.start);
        for (activity, cost) in call.or(first).into_iter().flat_map(|it| &mut it.columns).zip(costs)
        {
            activity.away += cost.away_before;
        }
    }

    /// Adds the rest of the function from its file, with the fragments that it jumps to.
    fn add_unrun(&mut self, function: Location, mode: Mode) {
        let (mut starts, mut swept) = (vec![function], Vec::<Range<u64>>::new());
        while let Some(start) = starts.pop() {
            if swept.iter().any(|offsets| offsets.contains(&start.offset())) {
                continue;
            }
            let part = self.images.function(start, false);
            if part.start != function || part.role == Role::Unnamed || part.remaining > MAX_BYTES {
                continue;
            }
            // With plumbing shown, a fragment has its own start.
            let start = self.images.function(start, true).start;
            let (size, code) =
                (self.images.function(start, false).remaining, self.images.file_code(start));
            swept.push(start.offset()..start.offset() + size.max(1));
            let address = self.images.linked_address(start);
            for decoded in
                decode(&code[..code.len().min(size.min(MAX_BYTES) as usize)], address, mode)
            {
                let location = start.plus(decoded.instruction.ip().wrapping_sub(address));
                starts.extend(self.at(location, decoded).jump_target());
            }
        }
    }
}

impl Activity {
    /// Takes one instruction's share of an edge.
    fn add(&mut self, edge: &Edge, cost: &EdgeCost, is_last: bool) {
        let instructions = u64::from(edge.instructions);
        self.count += if instructions == 0 { 0 } else { cost.count };
        self.ticks = self.ticks.saturating_add(cost.ticks / instructions.max(1));
        if !is_last {
            return;
        }
        self.timestamps += cost.timestamps;
        self.away += cost.away;
        let Some((kind, target)) = edge.branch.filter(|_| cost.count > 0) else { return };
        self.taken += cost.count;
        if let (BranchKind::Conditional | BranchKind::Jump | BranchKind::Call, Some(target)) =
            (kind, target)
        {
            *self.targets.entry(target).or_default() += cost.count;
        }
    }
}
