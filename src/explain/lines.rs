//! Names the line that took a slow call's extra time, and the branch that sets the call apart.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::Call;
use super::cause::Cause;
use super::choice::Choice;
use super::line_counts::count_calls;
use super::sites::{LineCost, SeparatingBranch, Site, SlowLine};
use crate::annotate::{Counter, Counts, LineNode, Listing, Meter, Tally, line_tree, own_line};
use crate::calls::{Label, Name, Subject};
use crate::engine::Decoder;
use crate::error::Result;
use crate::flow::{Outcome, Watch, Watched};
use crate::image::{Images, Location, ScopeId, SourceLine, is_library_source};

/// Usual calls are decoded again until they add up to this, or to the slowest call.
const CONTROL_NS: u64 = 1_000_000;
const MIN_CONTROLS: usize = 4;

pub struct Lines<'r> {
    images: &'r Images,
    watch: Arc<Watch>,
    explained: Vec<(Call, Tally)>,
    typical: Option<(Call, Tally)>,
    controls: u64,
    /// How many of the controls had each outcome.
    usual_outcomes: FxHashMap<Outcome, u64>,
}

/// The function whose code a frame runs, and the inlined scope within it.
fn code_of(name: Name, images: &Images) -> Option<(Location, ScopeId)> {
    match name.subject() {
        _ if name == Name::NONE => None,
        Subject::Function(start) => Some((start, ScopeId::NONE)),
        Subject::Label(Label::Inlined(scope)) => Some((images.scope_origin(scope)?.1, scope)),
        Subject::Label(_) => None,
    }
}

impl<'r> Lines<'r> {
    /// Goes through these calls, the typical one and some usual ones, and watches the functions
    /// from each call down to its cause.
    pub fn count<'a>(
        decoder: &Decoder<'r>,
        explained: impl Iterator<Item = (&'a Call, &'a Cause)>,
        choice: &Choice,
    ) -> Result<Self> {
        let images = &decoder.recording.images;
        let (mut calls, mut functions) = (Vec::<Call>::new(), FxHashSet::default());
        for (call, cause) in explained {
            calls.extend((!calls.iter().any(|known| known.is(call))).then_some(call));
            let depth =
                cause.path.iter().position(|&name| Some(name) == cause.function).unwrap_or(0);
            let frames = cause.path[..depth].iter().chain(&cause.function).chain([&call.function]);
            functions.extend(frames.filter_map(|&name| Some(code_of(name, images)?.0)));
        }
        let (count, mut budget) =
            (calls.len(), calls.first().map_or(0, |slowest| slowest.duration).max(CONTROL_NS));
        calls.extend(choice.typical);
        let is_affordable = |&(index, call): &(usize, &Call)| {
            budget = budget.saturating_sub(call.duration);
            choice.slow_among_them > 0 && (index < MIN_CONTROLS || budget > 0)
        };
        calls.extend(
            choice.controls.iter().enumerate().take_while(is_affordable).map(|(_, call)| call),
        );

        let has_code = !functions.is_empty();
        let counter = Counter::new(Watched::Functions(functions.into_iter().collect()), images);
        let tallies = if has_code {
            count_calls(decoder, (&calls, &choice.requests), &counter)?
        } else {
            Vec::new()
        };
        let mut counted = calls.into_iter().zip(tallies);
        let mut lines = Self {
            images,
            watch: counter.watch.clone(),
            explained: counted.by_ref().take(count).collect(),
            typical: choice.typical.and_then(|_| counted.next()),
            controls: counted.len() as u64,
            usual_outcomes: FxHashMap::default(),
        };
        let usual = Vec::from_iter(counted.map(|(_, tally)| tally));
        for outcome in lines.outcomes(&usual) {
            *lines.usual_outcomes.entry(outcome).or_default() += 1;
        }
        Ok(lines)
    }

    /// Each outcome, once for each tally that has it.
    fn outcomes(&self, tallies: &[Tally]) -> Vec<Outcome> {
        let mut known = FxHashMap::default();
        self.watch.with_edges(|edges| {
            let of_tally = |tally: &Tally| -> FxHashSet<Outcome> {
                let outcome = |&edge: &_| {
                    *known.entry(edge).or_insert_with(|| edges[edge as usize].outcome())
                };
                tally.0.keys().filter_map(outcome).collect()
            };
            tallies.iter().flat_map(of_tally).collect()
        })
    }

    fn tally(&self, call: &Call) -> Option<&Tally> {
        self.explained.iter().find(|(other, _)| other.is(call)).map(|(_, tally)| tally)
    }

    fn site(&self, instruction: Location, function: Location, source: Option<SourceLine>) -> Site {
        let offset = instruction.offset().wrapping_sub(function.offset()) as i64;
        Site { function: self.images.function_name(function), offset, source }
    }

    pub fn slow_line(&self, call: &Call, cause: &Cause) -> Option<SlowLine> {
        let (function, scope) =
            code_of(cause.function.filter(|_| cause.awaited.is_none())?, self.images)?;
        let typical = self
            .typical
            .as_ref()
            .filter(|(typical, _)| call.is_traced() && call.duration > typical.duration);
        let none = Tally::default();
        let counts = Counts::new(
            &self.watch,
            self.tally(call)?,
            &[typical.map_or(&none, |(_, tally)| tally)],
        );
        let listing = Listing::new(&counts, function, self.images);
        let (meter, tree) = (Meter::new(&listing, self.images), line_tree(&listing, self.images));
        let excess = |indices: &[usize]| {
            meter.times(indices, 0).total().saturating_sub(meter.times(indices, 1).total())
        };

        let worst = (0..listing.instructions.len()).rev().max_by_key(|&index| excess(&[index]))?;
        let slowest_in = |scope| slowest_node(&tree, scope, &|node| excess(&node.all));
        // The user can do nothing about a line that was inlined from a library.
        let is_own = |node: &&LineNode| !is_library_source(&node.line.file);
        let node = slowest_in(scope).filter(is_own).or_else(|| slowest_in(ScopeId::NONE));
        let indices = node.map_or(vec![worst], |node| node.all.clone());
        let worst = indices.iter().copied().rev().max_by_key(|&index| excess(&[index]))?;
        let [loops, usual_loops] = [0, 1].map(|column| meter.loops(&indices, column));
        let grown = loops
            .iter()
            .zip(&usual_loops)
            .max_by_key(|(here, usual)| here.rounds.saturating_sub(usual.rounds));
        let cost = |column: usize| LineCost {
            time: meter.times(&indices, column).total(),
            count: node
                .map_or_else(|| meter.count(&indices, column), |node| node.count(&meter, column)),
            rounds: grown.map(|(here, usual)| [here, usual][column].rounds),
        };
        let site = self.site(
            listing.instructions[worst].location,
            function,
            node.map(|node| node.line.clone()),
        );
        (excess(&indices) > 0).then(|| SlowLine {
            site,
            here: cost(0),
            typical: typical.map(|_| cost(1)),
        })
    }

    /// Of the ways that fewest usual calls went, the one at the branch that most of them reached.
    pub fn separating_branch(&self, call: &Call) -> Option<SeparatingBranch> {
        let mut commonest: FxHashMap<Location, u64> = FxHashMap::default();
        for (outcome, &calls) in &self.usual_outcomes {
            commonest
                .entry(outcome.instruction)
                .and_modify(|most| *most = calls.max(*most))
                .or_insert(calls);
        }
        let rank = |outcome: Outcome| {
            let alike = self.usual_outcomes.get(&outcome).copied().unwrap_or(0);
            let unlike = *commonest.get(&outcome.instruction).filter(|&&most| most > 4 * alike)?;
            let order = (
                outcome.instruction.to_bits(),
                outcome.target.map(|target| target.location.to_bits()),
            );
            Some(((alike, Reverse(unlike), order), outcome))
        };
        let mut outcomes = self.outcomes(std::slice::from_ref(self.tally(call)?));
        // Those branches spell a marker's id.
        outcomes.retain(|it| !self.images.function_name(it.function).ends_with("emulate_ptwrite"));
        let ((others_alike, ..), Outcome { instruction, function, target }) =
            outcomes.into_iter().filter_map(rank).min_by_key(|&(rank, _)| rank)?;
        let source = own_line(self.images, instruction, function);
        Some(SeparatingBranch {
            site: self.site(instruction, function, source),
            is_taken: target.is_some(),
            others: self.controls,
            others_alike,
        })
    }
}

/// The line of `scope` with the most excess, or the user's innermost line below it with nearly all of that.
fn slowest_node<'t>(
    tree: &'t [LineNode],
    scope: ScopeId,
    excess: &dyn Fn(&LineNode) -> u64,
) -> Option<&'t LineNode> {
    let mut in_scope = Vec::new();
    tree.iter().for_each(|root| {
        root.visit(&mut |node| in_scope.extend((node.scope == scope).then_some(node)))
    });
    let mut slowest = in_scope.into_iter().rev().max_by_key(|node| excess(node))?;
    let whole = excess(slowest);
    slowest.visit(&mut |node| {
        if whole > 0 && excess(node) >= whole - whole / 10 && !is_library_source(&node.line.file) {
            slowest = node;
        }
    });
    Some(slowest)
}
