//! Reads from a poll's path which state it began in, and which await its task had stopped at.
//!
//! A Rust future that is resumed goes straight back down to the future that was pending. A C++
//! coroutine goes on after its await, so there the line is that of the store that suspended it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::emulator::Emulator;
use super::model::Await;
use super::polls::{Opening, Poll, Polled};
use super::state_machine::{Compiler, Outcome, StateMachine};
use crate::calls::{Label, Name, Names};
use crate::image::{Location, SourceLine, is_library_source};
use crate::waits::is_own_frame;

/// A frame, and the line that it is at.
type Stop = (Name, Option<SourceLine>);

/// The function, how its poll began, and the state, the store and the callee that the last ended with.
type Clues = (Location, Opening, Option<u64>, Option<Location>, Option<Location>);

pub struct AwaitReader<'a> {
    polled: &'a Polled<'a>,
    names: &'a Names<'a>,
    blocks: Blocks,
    verdicts: FxHashMap<(Opening, u64), bool>,
    awaits: FxHashMap<Clues, Arc<Await>>,
}

impl<'a> AwaitReader<'a> {
    pub fn new(polled: &'a Polled, names: &'a Names) -> Self {
        let (blocks, verdicts, awaits) = Default::default();
        Self { polled, names, blocks, verdicts, awaits }
    }

    /// Whether the poll's first branches are those that this state leads to.
    pub fn may_begin_in(&mut self, poll: &Poll, state: u64) -> bool {
        let key = (poll.opening.clone(), state);
        let known = self.verdicts.get(&key).copied();
        known.unwrap_or_else(|| {
            let verdict = self.replay(poll, state);
            *self.verdicts.entry(key).or_insert(verdict)
        })
    }

    fn replay(&mut self, poll: &Poll, state: u64) -> bool {
        let Polled { machines, watch, images } = self.polled;
        let Some((field, elf)) =
            machines[&poll.function].state.zip(images.elf(poll.function.image()))
        else {
            return true;
        };
        let (mut emulator, assume) = (Emulator::new(), |read| (read == field).then_some(state));
        for &(edge, _) in poll.opening.iter().take_while(|(_, depth)| *depth == 0) {
            let block = self.blocks.get(edge, watch, images);
            for operation in &block.operations {
                let stored = emulator.run(operation, (elf, &assume));
                let new_state = stored.and_then(|(stored, value)| stored.leaves_in(field, value));
                if new_state.is_some() || block.calls() {
                    return true;
                }
            }
            let jump = block.decision().map(|decision| &decision.instruction);
            let expected = jump.and_then(|jump| emulator.destination(jump, (elf, &assume)));
            if expected.zip(block.next).is_some_and(|(expected, next)| expected != next) {
                return false;
            }
        }
        true
    }

    /// Where the task waited between two of its polls.
    pub fn between(&mut self, earlier: &Poll, later: &Poll) -> Arc<Await> {
        let state =
            if let Outcome::Suspended(state) = earlier.outcome { Some(state) } else { None };
        let key =
            (later.function, later.opening.clone(), state, earlier.suspended_by, earlier.awaited);
        if let Some(known) = self.awaits.get(&key) {
            return known.clone();
        }
        let (task, images) = (Name::from(later.function), self.polled.images);
        let mut stops = match self.polled.machines[&later.function].compiler {
            // Without lines, an await that is reached for the first time looks like one that is resumed.
            Compiler::Rustc if images.definition(later.function).is_none() => Vec::new(),
            Compiler::Rustc => self.descend(&later.opening),
            Compiler::Gcc | Compiler::Clang => {
                let source = earlier.suspended_by.and_then(|store| images.definition(store));
                let awaited = earlier.awaited.map(|callee| (callee.into(), None));
                [(task, source)].into_iter().chain(awaited).collect()
            }
        };
        stops.extend(stops.is_empty().then_some((task, None)));
        let (function, source) =
            stops.iter().rfind(|stop| stop.1.is_some()).unwrap_or(&stops[0]).clone();
        let (frames, state) =
            (stops.into_iter().map(|(name, _)| name).collect(), state.filter(|_| source.is_none()));
        self.awaits
            .entry(key)
            .or_insert(Arc::new(Await::At { frames, function, source, state }))
            .clone()
    }

    /// The user's async frames that the poll goes down through, also beyond a library's future such
    /// as `timeout`. A frame's line is known once the path leads into something below it.
    fn descend(&mut self, opening: &Opening) -> Vec<Stop> {
        let Polled { watch, images, .. } = self.polled;
        let (mut callers, mut found) = (Vec::<(usize, Vec<Stop>)>::new(), Vec::<Stop>::new());
        for &(edge, depth) in opening.iter() {
            let block = self.blocks.get(edge, watch, images).clone();
            // The lines of other instructions are less sure, since compilers move those about.
            let Some(decision) = block.decision() else { continue };
            callers.retain(|&(outer, _)| outer < depth);
            let path_to = |(own, is_below): (Vec<Stop>, bool)| {
                let outer = callers.iter().flat_map(|(_, stops)| stops).cloned();
                let mut stops = Vec::from_iter(outer.chain(own));
                // Code that several lines share has none.
                stops.iter().all(|(_, line)| line.is_some()).then_some(())?;
                stops.last_mut().filter(|_| !is_below).into_iter().for_each(|last| last.1 = None);
                Some(stops)
            };
            let stops_at = |operation| self.stops_at(block.location_of(operation), block.function);
            let (own, is_below) = stops_at(decision);
            let stops = path_to((own.clone(), is_below || block.calls()));
            let has_left = stops.as_ref().is_some_and(|stops| stops.len() < found.len());
            let known_depth = found.len();
            found = stops.filter(|stops| leads_on(&found, stops)).unwrap_or(found);
            // After a frame's jump to its await, a future that is inlined may have no branch.
            if found.len() == known_depth && found.last().is_some_and(|(_, line)| line.is_none()) {
                let mut paths = block.operations.iter().filter_map(|it| path_to(stops_at(it)));
                let has_the_line = |stops: &Vec<Stop>| {
                    stops.len() == found.len() && stops != &found && leads_on(&found, stops)
                };
                found = paths.find(has_the_line).unwrap_or(found);
            }
            if has_left {
                break;
            }
            callers.push((depth, own));
        }
        found
    }

    /// The user's async frames among the function and what is inlined in it, outermost first, and
    /// whether the instruction lies in something else below them.
    fn stops_at(&self, instruction: Location, function: Location) -> (Vec<Stop>, bool) {
        let images = self.polled.images;
        let scopes = images.scopes.chain(images.scope(instruction, function));
        let lines = scopes.iter().map(|&scope| images.scopes.get(scope).call_site);
        let inlined = scopes.iter().map(|&scope| Name::from(Label::Inlined(scope)));
        // In their symbols, the bodies of async functions look like any other closures.
        let are_async = images.bare_inlined_names(instruction).into_iter();
        let are_async = are_async.map(|name| name.is_some_and(|name| name.starts_with("{async_")));
        let outermost = (Name::from(function), StateMachine::at(function, images).is_some());
        let frames = [outermost].into_iter().chain(inlined.zip(are_async));
        let (mut stops, mut is_below) = (Vec::new(), false);
        for ((name, is_async), line) in frames.zip(lines.chain([images.line(instruction)])) {
            let is_librarys = line.as_ref().is_some_and(|line| is_library_source(&line.file));
            is_below = !is_async || is_librarys || !is_own_frame(name, self.names, images);
            stops.extend((!is_below).then_some((name, line)));
        }
        (stops, is_below)
    }
}

/// Whether `stops` has all that is `known`, and perhaps more.
fn leads_on(known: &[Stop], stops: &[Stop]) -> bool {
    let agrees = |(known, stop): (&Stop, &Stop)| {
        known.0 == stop.0 && (known.1.is_none() || known.1 == stop.1)
    };
    stops.len() >= known.len() && known.iter().zip(stops).all(agrees)
}
