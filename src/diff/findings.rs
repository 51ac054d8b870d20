//! Names the changes that the rest follow from.
//!
//! A function that is called twice as often does all things twice as often, so each is judged per
//! call of it. One that is called far more often, or is new, is its caller's change and not its own.

use std::collections::BTreeSet;

use serde::Serialize;

use super::call_sites::{CallSites, Callee, Caller};
use super::suspects::Suspects;
use crate::image::SourceLine;
use crate::profile::{Change, FunctionChange};

const MAX_FINDINGS: usize = 5;
/// A count or a cost must differ from what its function's calls explain by this share.
const TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NewCall,
    RemovedCall,
    MoreCalls,
    FewerCalls,
    OwnCode,
}

#[derive(Serialize)]
pub struct Finding<'c> {
    pub kind: Kind,
    pub function: &'c str,
    pub callee: Option<String>,
    /// The callee's name in the reports.
    #[serde(skip)]
    pub runs_as: Option<String>,
    /// The function's calls of the callee.
    pub calls: Option<Change>,
    /// The calls before are those from everywhere, since a JSON report has no callers.
    pub before_is_of_all_callers: bool,
    /// That holds for both runs, and so the function is a guess.
    pub guessed: bool,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The function's self cost for a change in its own code, and otherwise its total.
    pub cost: Change,
    #[serde(skip)]
    growth: f64,
}

impl<'c> Finding<'c> {
    fn own_code(function: &FunctionChange<'c>, growth: f64, at: Option<&SourceLine>) -> Self {
        Self {
            kind: Kind::OwnCode,
            function: function.name,
            callee: None,
            runs_as: None,
            calls: None,
            before_is_of_all_callers: false,
            guessed: false,
            file: at.map(|at| at.file.clone()),
            line: at.map(|at| at.line),
            cost: function.own,
            growth,
        }
    }

    fn call(
        function: &FunctionChange<'c>,
        (name, callee): (&str, &Callee),
        calls: Change,
        growth: f64,
    ) -> Self {
        let kind = match calls {
            Change { before: 0, .. } => Kind::NewCall,
            Change { after: 0, .. } => Kind::RemovedCall,
            _ if growth > 0.0 => Kind::MoreCalls,
            _ => Kind::FewerCalls,
        };
        let (runs_as, at) = (Some(callee.runs_as.clone()), callee.busiest.1.as_ref());
        Self {
            kind,
            callee: Some(name.into()),
            runs_as,
            calls: Some(calls),
            cost: function.total,
            ..Self::own_code(function, growth, at)
        }
    }
}

/// How many times as often it was called.
fn call_ratio(function: &FunctionChange) -> f64 {
    function.calls.after.max(1) as f64 / function.calls.before.max(1) as f64
}

/// The growth that the calls of `function` do not explain, if there is any to speak of.
fn surplus(change: Change, function: &FunctionChange) -> Option<f64> {
    let expected = change.before as f64 * call_ratio(function);
    let surplus = change.after as f64 - expected;
    (surplus.abs() > TOLERANCE * expected && surplus * change.growth() as f64 > 0.0)
        .then_some(surplus)
}

/// The greatest first. There are call sites for the runs that are traces.
pub fn findings<'c>(
    suspects: &Suspects<'c>,
    [before, after]: [Option<&CallSites>; 2],
) -> Vec<Finding<'c>> {
    let is_foreign = |name: &str| {
        [before, after].into_iter().flatten().any(|sites| sites.foreign.contains(name))
    };
    let is_steady = |function: &&FunctionChange| {
        (0.5..=2.0).contains(&call_ratio(function)) && !is_foreign(function.name)
    };
    let mut found = Vec::new();
    for function in suspects.callers.iter().copied().filter(is_steady) {
        let [old, new] = [before, after].map(|sites| sites?.callers.get(function.name));
        let busiest = new.and_then(|new| new.busiest.1.as_ref());
        found.extend(
            surplus(function.own, function)
                .map(|growth| Finding::own_code(function, growth, busiest)),
        );
        match new {
            Some(new) => found.extend(changed_calls(function, old, new, suspects)),
            None => found.extend(guess(function, suspects)),
        }
    }
    found.retain(|finding| suspects.is_notable(finding.growth));
    // A new call also costs its caller a little, which is no second change.
    let calls = Vec::from_iter(
        found.iter().filter(|it| it.kind != Kind::OwnCode).map(|it| (it.function, it.growth)),
    );
    let is_overhead = |own: &Finding| {
        calls.iter().any(|&(function, growth)| {
            function == own.function && (0.0..0.25).contains(&(own.growth / growth))
        })
    };
    found.retain(|finding| finding.kind != Kind::OwnCode || !is_overhead(finding));
    // Of the functions that a guess fits, the innermost is the likeliest.
    found.sort_by_key(|finding| finding.cost.before.saturating_add(finding.cost.after));
    let mut guessed = BTreeSet::new();
    found.retain(|finding| !finding.guessed || guessed.insert(finding.callee.clone()));
    found.sort_by(|one, other| other.growth.abs().total_cmp(&one.growth.abs()));
    found.truncate(MAX_FINDINGS);
    found
}

fn changed_calls<'c>(
    function: &FunctionChange<'c>,
    old: Option<&Caller>,
    new: &Caller,
    suspects: &Suspects,
) -> Vec<Finding<'c>> {
    let gone = old
        .into_iter()
        .flat_map(|old| &old.callees)
        .filter(|(name, _)| !new.callees.contains_key(*name));
    let finding = |(name, callee): (&String, &Callee)| {
        let row = suspects.by_name.get(callee.runs_as.as_str())?;
        let count = |caller: &Caller| caller.callees.get(name).map_or(0, |callee| callee.count);
        let calls = Change { before: old.map_or(row.calls.before, count), after: count(new) };
        let extra = surplus(calls, function).filter(|&extra| old.is_some() || extra > 0.0)?;
        let (cost, all_calls) = if extra > 0.0 {
            (row.total.after, row.calls.after)
        } else {
            (row.total.before, row.calls.before)
        };
        let finding = Finding::call(
            function,
            (name, callee),
            calls,
            extra * cost as f64 / all_calls.max(1) as f64,
        );
        // A callee that ran before, with no call seen, may have been this function's all along.
        let is_known = old.is_some() || calls.before > 0 || !row.ran[0];
        is_known.then_some(Finding { before_is_of_all_callers: old.is_none(), ..finding })
    };
    new.callees.iter().chain(gone).filter_map(finding).collect()
}

/// Without call sites: the function whose calls changed, and whose cost best fits the change in
/// what `function` calls.
fn guess<'c>(function: &FunctionChange<'c>, suspects: &Suspects) -> Option<Finding<'c>> {
    let in_callees = (function.total.growth() - function.own.growth()) as f64;
    let fits = |callee: &&&FunctionChange| {
        let has_changed =
            surplus(callee.calls, function).is_some_and(|extra| extra * in_callees > 0.0);
        has_changed && (0.5..=1.01).contains(&(callee.total.growth() as f64 / in_callees))
    };
    let callee =
        suspects.by_name.values().filter(fits).max_by_key(|callee| callee.total.growth().abs())?;
    let site = Callee { runs_as: callee.name.into(), ..Callee::default() };
    let finding =
        Finding::call(function, (callee.name, &site), callee.calls, callee.total.growth() as f64);
    Some(Finding { guessed: true, before_is_of_all_callers: true, ..finding })
}
