//! Follows the polls on one thread through their blocks, to see how each begins and ends.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Blocks;
use super::emulator::Emulator;
use super::state_machine::{Outcome, StateMachine};
use crate::calls::Position;
use crate::flow::{EdgeId, Watch};
use crate::image::{Images, Location};

/// Enough to get from a poll's entry down to the future that it had waited for.
const MAX_OPENING: usize = 96;

/// A poll's first edges, each with the number of frames between the poll's and its own.
pub type Opening = Arc<[(EdgeId, usize)]>;

/// The functions whose polls were recorded.
pub struct Polled<'a> {
    pub machines: FxHashMap<Location, StateMachine>,
    pub watch: Arc<Watch>,
    pub images: &'a Images,
}

/// Depths count a thread's open frames, without inlined ones.
pub enum Happening {
    Enter {
        function: Location,
        depth: usize,
        time: u64,
        position: Position,
    },
    Step {
        edge: EdgeId,
        depth: usize,
    },
    Leave {
        depth: usize,
        time: u64,
        position: Position,
        is_cut: bool,
    },
    /// A coroutine was entered from the frame at this depth, by a call or a jump.
    Transfer {
        to: Location,
        depth: usize,
    },
    Gap,
}

pub struct Poll {
    pub function: Location,
    pub times: Range<u64>,
    pub events: [Position; 2],
    pub opening: Opening,
    pub outcome: Outcome,
    /// The instruction that stored the new state.
    pub suspended_by: Option<Location>,
    /// The coroutine that it then passed control to.
    pub awaited: Option<Location>,
    /// Its return was not seen, or some of its blocks were not.
    pub is_cut: bool,
}

struct Running {
    poll: Poll,
    depth: usize,
    emulator: Emulator,
    opening: Vec<(EdgeId, usize)>,
}

#[derive(Default)]
pub struct PollFollower {
    /// In the order in which they ended.
    pub polls: Vec<Poll>,
    running: Vec<Running>,
    blocks: Blocks,
    openings: FxHashSet<Opening>,
}

impl PollFollower {
    pub fn follow(&mut self, happening: Happening, polled: &Polled) {
        match happening {
            Happening::Enter { function, depth, time, position } => {
                let poll = Poll {
                    function,
                    times: time..time,
                    events: [position; 2],
                    opening: Opening::default(),
                    outcome: polled.machines[&function].silent_outcome(),
                    suspended_by: None,
                    awaited: None,
                    is_cut: false,
                };
                let (emulator, opening) = (Emulator::new(), Vec::new());
                self.running.push(Running { poll, depth, emulator, opening });
            }
            Happening::Step { edge, depth } => self.step(edge, depth, polled),
            Happening::Leave { depth, time, position, is_cut } => {
                let Some(Running { mut poll, opening, .. }) =
                    self.running.pop_if(|running| running.depth == depth)
                else {
                    return;
                };
                (poll.times.end, poll.events[1]) = (time, position);
                poll.is_cut |= is_cut;
                if poll.is_cut {
                    poll.outcome = Outcome::Unknown;
                }
                poll.opening =
                    self.openings.get(&opening[..]).cloned().unwrap_or_else(|| opening.into());
                self.openings.insert(poll.opening.clone());
                self.polls.push(poll);
            }
            Happening::Transfer { to, depth } => {
                let last = self.running.last_mut().filter(|running| running.depth <= depth);
                last.into_iter().for_each(|running| _ = running.poll.awaited.get_or_insert(to));
            }
            Happening::Gap => {
                self.running.iter_mut().for_each(|running| running.poll.is_cut = true)
            }
        }
    }

    fn step(&mut self, edge: EdgeId, depth: usize, polled: &Polled) {
        for running in self.running.iter_mut().filter(|running| !running.poll.is_cut) {
            if running.opening.len() < MAX_OPENING {
                running.opening.push((edge, depth.saturating_sub(running.depth)));
            }
        }
        let Some(Running { poll, emulator, .. }) =
            self.running.last_mut().filter(|running| running.depth == depth)
        else {
            return;
        };
        let Some(elf) = polled.images.elf(poll.function.image()) else { return };
        let (block, machine) =
            (self.blocks.get(edge, &polled.watch, polled.images), &polled.machines[&poll.function]);
        for operation in &block.operations {
            let Some((field, value)) = emulator.run(operation, (elf, &|_| None)) else { continue };
            let Some(outcome) = machine.outcome_of(field, value) else { continue };
            // A coroutine at its final suspension stores a state too.
            if poll.suspended_by.is_none() || poll.outcome != Outcome::Finished {
                (poll.outcome, poll.awaited) = (outcome, None);
                poll.suspended_by = Some(block.location_of(operation));
            }
        }
    }
}
