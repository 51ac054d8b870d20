//! What one pass learns, so that a later one can start anywhere and know every caller.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::image::{Images, Location, ScopeId};
use crate::stack::{Hindsight, MergeOrder, SavedStitch, Sequencer, Stitch};

/// It bounds the index, and makes a window cost about a thousandth of a pass beyond its own share.
const MAX_CHECKPOINTS: usize = 1024;
/// At least this many bytes of trace follow a checkpoint for each of its own.
const TRACE_PER_BYTE: usize = 64;

/// The state of a pass between two chunks.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub next_chunk: usize,
    pub stitch: SavedStitch,
    pub sequencer: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub plan: Plan,
    pub hindsight: Hindsight,
    /// The first and last times in the trace.
    pub times: Option<(u64, u64)>,
    pub has_writes: bool,
    pub checkpoints: Checkpoints,
    /// There are fibers, and the checkpoints do not say which is which.
    pub lacks_lineage: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoints {
    list: Vec<Checkpoint>,
    /// By its number in the process that made them, where each of their inlined scopes comes from.
    scopes: BTreeMap<u32, (Location, Location)>,
    /// How many more chunks, and bytes of trace, must pass before the next.
    #[serde(skip)]
    due_in: (usize, usize),
}

/// A part of a pass. `None` is the start or the end of the trace.
#[derive(Clone, Copy, Default)]
pub struct Leg<'a> {
    pub from: Option<&'a Checkpoint>,
    pub to: Option<&'a Checkpoint>,
}

impl Checkpoints {
    /// Takes a checkpoint if one is due. The stitch has just advanced to `limit`.
    pub fn offer(
        &mut self,
        plan: &Plan,
        (next_chunk, limit): (usize, MergeOrder),
        (stitch, sequencer): (&Stitch, &mut Sequencer),
        images: &Images,
    ) -> postcard::Result<()> {
        let passed = plan.chunks[next_chunk - 1].offsets.len();
        self.due_in = (self.due_in.0.saturating_sub(1), self.due_in.1.saturating_sub(passed));
        if self.due_in != (0, 0) {
            return Ok(());
        }
        let mut stitch = stitch.save(limit)?;
        let (sequencer_state, scopes) = sequencer.checkpoint(stitch.settled_until)?;
        stitch.seen_until = stitch.seen_until.max(sequencer.latest_time());
        for scope in scopes {
            self.scopes.extend(images.scope_origin(scope).map(|origin| (scope.0, origin)));
        }
        let size = stitch.threads.len() + size_of_val(&stitch.pending[..]) + sequencer_state.len();
        self.due_in = (plan.chunks.len().div_ceil(MAX_CHECKPOINTS), size * TRACE_PER_BYTE);
        self.list.push(Checkpoint { next_chunk, stitch, sequencer: sequencer_state });
        Ok(())
    }

    /// The number in this process of a checkpoint's scope.
    pub fn renumber(&self, scope: ScopeId, images: &Images) -> ScopeId {
        let origin = self.scopes.get(&scope.0);
        origin.map_or(ScopeId::NONE, |&(instruction, function)| images.scope(instruction, function))
    }

    /// The least that must be stitched to see all of these times, in order.
    pub fn legs(&self, times: &[RangeInclusive<u64>]) -> Vec<Leg<'_>> {
        // Checkpoints are numbered from 1 here, between the start and the end of the trace.
        let bounds = times.iter().map(|times| {
            let from = self.list.partition_point(|at| at.stitch.seen_until < *times.start());
            let is_past = |at: &Checkpoint| at.stitch.settled_until > *times.end();
            (from, from + 1 + self.list[from..].iter().take_while(|at| !is_past(at)).count())
        });
        let mut bounds = Vec::from_iter(bounds);
        bounds.sort_unstable();
        bounds.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            earlier.1 = if overlaps { earlier.1.max(later.1) } else { earlier.1 };
            overlaps
        });
        let checkpoint = |number: usize| self.list.get(number.checked_sub(1)?);
        bounds
            .into_iter()
            .map(|(from, to)| Leg { from: checkpoint(from), to: checkpoint(to) })
            .collect()
    }
}
