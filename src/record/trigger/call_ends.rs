//! Chooses the breakpoints that see a call end, within the few debug registers.
//!
//! The first of these that fits is taken:
//!
//! 1. the function's returns, if it makes no tail call;
//! 2. the instruction after each call of it, if those are all known;
//! 3. its returns, and those of every function that it reaches by tail calls;
//! 4. the same, with as many of the tail calls followed as fit. A call ends early at the others.
//!
//! The stack pointer tells which hits end a timed call, so code may be shared with other callers.

use super::probes::Probes;
use crate::record::RecordError;
use crate::record::error::LookupError;
use crate::record::symbols::{Callee, Callers, CodeSite, Exits, Search, TailCall};
use crate::record::trigger_notice::TriggerNotice;

/// Reading more functions would only find more exits than fit.
const MAX_FUNCTIONS: usize = 32;
const MAX_PROPOSALS: usize = 8;

struct Function {
    entry: CodeSite,
    exits: Exits,
    /// For each tail call, the functions that it may reach. `None` if it cannot be followed.
    callees: Vec<Option<Vec<usize>>>,
}

/// The timed functions, and after them all that they reach by tail calls.
struct TailGraph {
    functions: Vec<Function>,
    timed: usize,
}

/// One way to place the breakpoints.
struct Choice<'a> {
    probes: Probes,
    left_out: Vec<(&'a TailCall, Option<&'a [usize]>)>,
}

impl TailGraph {
    fn read(entries: &[CodeSite], search: &Search) -> Result<Self, RecordError> {
        let mut graph = Self { functions: Vec::new(), timed: entries.len() };
        for entry in entries {
            let unreadable = "its code cannot be read, or is not 64-bit code of a known size";
            graph
                .index_of(entry)
                .ok_or_else(|| refusal(entry, unreadable.to_owned(), Vec::new()))?;
        }
        let mut next = 0;
        while let Some(function) = graph.functions.get(next) {
            for TailCall { callee, .. } in function.exits.tail_calls.clone() {
                let entries = match callee {
                    Callee::Local(entry) => Some(vec![entry]),
                    Callee::Imported(name) if search.is_before_libraries() => {
                        return Err(LookupError::NotLoaded(name).into());
                    }
                    Callee::Imported(name) => search.definitions(&name),
                    Callee::Unknown => None,
                };
                let found =
                    entries.and_then(|all| all.iter().map(|one| graph.index_of(one)).collect());
                graph.functions[next].callees.push(found);
            }
            next += 1;
        }
        Ok(graph)
    }

    fn index_of(&mut self, entry: &CodeSite) -> Option<usize> {
        let known = self.functions.iter().position(|known| known.entry.is_same_code(entry));
        if known.is_some() || self.functions.len() == MAX_FUNCTIONS {
            return known;
        }
        let exits = Exits::of(entry)?;
        self.functions.push(Function { entry: entry.clone(), exits, callees: Vec::new() });
        Some(self.functions.len() - 1)
    }

    fn entries(&self) -> Probes {
        let mut probes = Probes::default();
        let tail_called = || self.functions.iter().flat_map(|f| &f.callees).flatten().flatten();
        for (index, function) in self.functions[..self.timed].iter().enumerate() {
            let is_reentered =
                function.exits.loops_to_entry || tail_called().any(|&to| to == index);
            probes.add([&function.entry], |purposes| {
                (purposes.enters, purposes.is_reentered) = (true, is_reentered);
            });
        }
        probes
    }

    /// Follows just the tail calls that stay among the `followed` functions.
    fn by_exits(&self, followed: &[usize]) -> Choice<'_> {
        let mut choice = Choice { probes: self.entries(), left_out: Vec::new() };
        for function in followed.iter().map(|&index| &self.functions[index]) {
            choice.probes.add(&function.exits.returns, |purposes| purposes.returns = true);
            for (call, callees) in function.exits.tail_calls.iter().zip(&function.callees) {
                if !callees.as_ref().is_some_and(|all| all.iter().all(|to| followed.contains(to))) {
                    choice.probes.add([&call.site], |purposes| purposes.leaves = true);
                    choice.left_out.push((call, callees.as_deref()));
                }
            }
        }
        choice
    }

    fn as_deep_as_fits(&self, room: usize) -> Choice<'_> {
        let everything = self.by_exits(&Vec::from_iter(0..self.functions.len()));
        if everything.probes.count() <= room {
            return everything;
        }
        let mut followed = Vec::from_iter(0..self.timed);
        loop {
            let choice = self.by_exits(&followed);
            let callees = choice.left_out.iter().filter_map(|&(_, callees)| callees);
            let mut deeper = callees.map(|callees| [&followed, callees].concat());
            match deeper.find(|deeper| self.by_exits(deeper).probes.count() <= room) {
                Some(deeper) => followed = deeper,
                None => return choice,
            }
        }
    }
}

/// The breakpoints, `room` at most, that time each call of `functions`; and what they leave out.
pub(super) fn choose(
    functions: &[CodeSite],
    room: usize,
    search: &Search,
) -> Result<(Probes, Option<TriggerNotice>), RecordError> {
    let graph = TailGraph::read(&entries_of(functions)?, search)?;
    let timed = &graph.functions[..graph.timed];
    let has_exits = |f: &&Function| !(f.exits.returns.is_empty() && f.exits.tail_calls.is_empty());
    if let Some(endless) = timed.iter().find(|function| !has_exits(function)) {
        return Err(refusal(&endless.entry, "it never returns".to_owned(), Vec::new()));
    }
    let own = graph.by_exits(&Vec::from_iter(0..graph.timed));
    if own.left_out.is_empty() && own.probes.count() <= room {
        return Ok((own.probes, None));
    }

    let callers = Vec::from_iter(timed.iter().map(|function| Callers::of(&function.entry)));
    let mut by_callers = graph.entries();
    let return_sites = callers.iter().flatten().flat_map(|callers| &callers.return_sites);
    by_callers.add(return_sites, |purposes| purposes.follows_call = true);
    let are_known = |callers: &Callers| callers.are_all && !callers.return_sites.is_empty();
    if by_callers.count() <= room && callers.iter().all(|one| one.as_ref().is_some_and(are_known)) {
        return Ok((by_callers, None));
    }

    let Choice { probes, left_out } = graph.as_deep_as_fits(room);
    let name = Vec::from_iter(timed.iter().map(|function| &*function.entry.name)).join(", ");
    let spans = spans_to_callers(timed, &callers, search);
    if probes.count() > room {
        let needed = own.probes.count();
        let reason =
            format!("its entry and exits need {needed} hardware breakpoints, and {room} are free");
        let spans = spans.chain(spans_to_exits(timed, search)).take(MAX_PROPOSALS).collect();
        return Err(RecordError::CannotTimeCalls { name, reason, spans });
    }
    let mut callees = Vec::from_iter(left_out.iter().map(|(call, _)| name_of(&call.callee)));
    callees.sort();
    callees.dedup();
    let notice = (!callees.is_empty()).then(|| TriggerNotice::TailCallsLeftOut {
        name,
        callees,
        spans: spans.take(MAX_PROPOSALS).collect(),
    });
    Ok((probes, notice))
}

/// An address or a line stands for the function that starts there.
fn entries_of(functions: &[CodeSite]) -> Result<Vec<CodeSite>, RecordError> {
    let entry = |site: &CodeSite| match site.as_entry() {
        _ if site.size > 0 => Ok(site.clone()),
        Some(entry) => Ok(entry),
        None => Err(refusal(site, "it is not the start of a function".to_owned(), Vec::new())),
    };
    functions.iter().map(entry).collect()
}

fn refusal(function: &CodeSite, reason: String, spans: Vec<String>) -> RecordError {
    RecordError::CannotTimeCalls { name: function.name.clone(), reason, spans }
}

fn name_of(callee: &Callee) -> String {
    match callee {
        Callee::Local(entry) => entry.name.clone(),
        Callee::Imported(name) => name.clone(),
        Callee::Unknown => "a function pointer".to_owned(),
    }
}

fn propose(search: &Search, start: &CodeSite, stop: &CodeSite, which: &str) -> String {
    format!(
        "--trigger-span {},{}  times the calls {which}",
        search.spell(start),
        search.spell(stop)
    )
}

fn spans_to_callers<'a>(
    timed: &'a [Function],
    callers: &'a [Option<Callers>],
    search: &'a Search,
) -> impl Iterator<Item = String> {
    timed.iter().zip(callers).flat_map(move |(function, callers)| {
        callers.iter().flat_map(|callers| &callers.return_sites).map(move |site| {
            let caller = site.function().map_or_else(|| site.name.clone(), |caller| caller.name);
            propose(search, &function.entry, site, &format!("from one place in {caller}"))
        })
    })
}

fn spans_to_exits<'a>(timed: &'a [Function], search: &'a Search) -> impl Iterator<Item = String> {
    timed.iter().flat_map(move |Function { entry, exits, .. }| {
        let returns = exits.returns.iter().map(|site| (site, "that return there".to_owned()));
        let jumps = exits
            .tail_calls
            .iter()
            .map(|call| (&call.site, format!("until they jump to {}", name_of(&call.callee))));
        returns.chain(jumps).map(move |(site, which)| propose(search, entry, site, &which))
    })
}
