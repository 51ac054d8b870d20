//! Finds the first branch that two calls of one function take differently.

use std::ops::ControlFlow;

use super::call::Call;
use crate::calls::Track;
use crate::engine::{Chunk, Decoder};
use crate::error::Result;
use crate::flow::{Branch, BranchKind, Event, FlowSink, Graph, Tally, Trail};
use crate::image::Location;

/// Most calls diverge early, so a short look comes before a long one.
const BRANCH_LIMITS: [usize; 3] = [1 << 12, 1 << 16, 1 << 20];
/// Each chunk is a single PSB segment.
const CHUNK_SIZE: usize = 2 << 10;

/// A branch instruction, and the start of its function.
#[derive(Clone, Copy)]
pub struct Site {
    pub instruction: Location,
    pub function: Location,
}

pub enum Divergence {
    At(Site),
    Never,
    /// They agree as far as they are known.
    Unknown,
}

/// The taken branches of the selected thread and times.
#[derive(Default)]
struct BranchLog(Vec<(u64, Branch)>);

impl FlowSink<'_> for BranchLog {
    const DETAILED: bool = true;

    fn event(&mut self, _: u64, _: Event) {}

    fn branch(&mut self, time: u64, branch: Branch) {
        self.0.push((time, branch));
    }
}

/// A call's own branches, from source to target, without those of whatever interrupted it. It is
/// built from its thread's branches, from the call's first timestamp on.
struct Path {
    call: Call,
    branches: Vec<(Site, Option<Location>)>,
    /// How many earlier calls with that timestamp are still to be passed.
    ties: u32,
    /// Set within a call, to whether that is in the kernel.
    is_kernel: Option<bool>,
    depth: usize,
    interrupts: usize,
    is_whole: bool,
}

impl Path {
    fn of(decoder: &Decoder, call: Call, limit: usize) -> Result<Self> {
        let mut path = Self {
            call,
            branches: Vec::new(),
            ties: call.ties,
            is_kernel: None,
            depth: 0,
            interrupts: 0,
            is_whole: false,
        };
        let Track::Thread(thread) = call.track else { return Ok(path) };
        let list = |chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally| {
            let mut log = BranchLog::default();
            chunk.walk(trail, graph, &mut log, tally);
            log
        };
        // The thread may move between CPUs, whose chunks overlap in time.
        let (selection, mut waiting) =
            (decoder.selection.narrowed(thread, call.times()), Vec::new());
        decoder.walk_selection(&selection, CHUNK_SIZE, list, |_, log, (next_start, _)| {
            waiting.extend(log.0);
            waiting.sort_by_key(|&(time, _)| time);
            let due = waiting.partition_point(|&(time, _)| time <= next_start);
            waiting.drain(..due).for_each(|(_, branch)| path.follow(branch));
            let is_done = path.is_whole || path.branches.len() >= limit;
            Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(path)
    }

    fn follow(&mut self, Branch { kind, from, to }: Branch) {
        let Some(is_kernel) = self.is_kernel else {
            let is_step =
                matches!(kind, BranchKind::Call | BranchKind::Jump | BranchKind::Conditional);
            let entry = to.filter(|to| {
                is_step && to.is_entry() && self.call.function == to.entered_function().into()
            });
            self.is_kernel = entry.map(|entry| entry.is_kernel());
            return;
        };
        let Some(from) = from.filter(|from| from.is_kernel() == is_kernel && !self.is_whole) else {
            return;
        };
        let site = Site { instruction: from.location, function: from.function };
        match kind {
            BranchKind::Interrupt => self.interrupts += usize::from(is_kernel),
            BranchKind::TrapReturn => self.interrupts = self.interrupts.saturating_sub(1),
            _ if self.interrupts > 0 => {}
            BranchKind::Return { .. } if self.depth == 0 && self.ties > 0 => {
                self.branches.clear();
                (self.ties, self.is_kernel) = (self.ties - 1, None);
            }
            BranchKind::Return { .. } if self.depth == 0 => {
                self.branches.push((site, None));
                self.is_whole = true;
            }
            _ => {
                self.depth += usize::from(kind == BranchKind::Call);
                self.depth -= usize::from(matches!(kind, BranchKind::Return { .. }));
                self.branches.push((site, to.map(|to| to.location)));
            }
        }
    }

    fn divergence(&self, other: &Self) -> Divergence {
        let ends = |(from, to): &(Site, Option<Location>)| (from.instruction, *to);
        let mut pairs = self.branches.iter().zip(&other.branches);
        match pairs.find(|(one, other)| ends(one) != ends(other)) {
            _ if self.ties > 0 || other.ties > 0 => Divergence::Unknown,
            // One took this branch, and the other went past it to a later one.
            Some(((one, _), (other, _))) => {
                Divergence::At(*std::cmp::min_by_key(one, other, |site| site.instruction.offset()))
            }
            None if self.is_whole && other.is_whole => Divergence::Never,
            None => Divergence::Unknown,
        }
    }
}

/// Compares calls with the median one.
pub struct Paths<'a, 'r> {
    decoder: &'a Decoder<'r>,
    median: Call,
    /// As far as it has been needed, with the limit that it was followed to.
    typical: Option<(Path, usize)>,
}

impl<'a, 'r> Paths<'a, 'r> {
    pub fn new(decoder: &'a Decoder<'r>, median: Call) -> Self {
        Self { decoder, median, typical: None }
    }

    pub fn divergence_of(&mut self, call: &Call) -> Result<Divergence> {
        if call.is(&self.median) {
            return Ok(Divergence::Never);
        }
        for limit in BRANCH_LIMITS {
            let typical = match self
                .typical
                .take()
                .filter(|(path, reach)| path.is_whole || *reach >= limit)
            {
                Some(known) => known,
                None => (Path::of(self.decoder, self.median, limit)?, limit),
            };
            let (slow, (typical, _)) =
                (Path::of(self.decoder, *call, limit)?, self.typical.insert(typical));
            let is_cut_short = |path: &Path| !path.is_whole && path.branches.len() >= limit;
            match slow.divergence(typical) {
                Divergence::Unknown if is_cut_short(&slow) || is_cut_short(typical) => {}
                divergence => return Ok(divergence),
            }
        }
        Ok(Divergence::Unknown)
    }
}
