//! A row's loops, branches and targets, in words.

use crate::annotate::figures::{Branch, Callee, Figures};
use crate::annotate::loops::Rounds;
use crate::units::{counted, grouped};

/// Of each kind of thing on one row.
const MAX_LISTED: usize = 4;

/// An average, with a fraction only while that matters.
pub fn average(sum: u64, count: u64) -> String {
    let count = count.max(1);
    match sum as f64 / count as f64 {
        value if sum.is_multiple_of(count) || value >= 100.0 => grouped(value.round() as u64),
        value if value >= 1.0 => format!("{value:.1}"),
        value if value >= 0.01 => format!("{value:.2}"),
        _ => "<0.01".into(),
    }
}

/// Never rounded to all or nothing.
fn ratio(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole.max(1) as f64 {
        percent if part == 0 || part == whole || (1.0..=99.0).contains(&percent) => {
            format!("{percent:.0}%")
        }
        _ => format!("{} of {}", grouped(part), grouped(whole)),
    }
}

fn list(before: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let mut items = Vec::from_iter(items);
    if items.len() > MAX_LISTED + 1 {
        let rest = items.drain(MAX_LISTED..).count();
        items.push(format!("and {rest} more"));
    }
    (!items.is_empty()).then(|| format!("{before}{}", items.join(", ")))
}

/// A line of source shows its direct calls by itself, and an instruction does not.
pub fn notes(figures: &Figures, names_direct_calls: bool) -> String {
    let rounds = |&Rounds { entries, rounds }: &Rounds| match entries {
        0 | 1 => counted(rounds, "round"),
        _ if rounds == entries => "1 round per entry".into(),
        _ => format!("{} rounds per entry", average(rounds, entries)),
    };
    let loops = figures.loops.iter().filter(|found| found.rounds > 0).map(rounds);
    let taken = |&Branch { count, taken }: &Branch| ratio(taken, count);
    let branches = figures.branches.iter().filter(|branch| branch.count > 0).map(taken);
    let (indirect, direct): (Vec<&Callee>, Vec<_>) =
        figures.calls.iter().partition(|callee| callee.indirect);
    let all: u64 = indirect.iter().map(|callee| callee.count).sum();
    let names = |tail: bool| {
        direct
            .iter()
            .filter(move |callee| callee.tail == tail)
            .map(|callee| callee.function.clone())
    };
    let notes = [
        list("loop: ", loops),
        list("taken ", branches),
        list(
            "to ",
            indirect
                .iter()
                .map(|callee| format!("{} {}", callee.function, ratio(callee.count, all))),
        ),
        list("", names(false).filter(|_| names_direct_calls)),
        list("tail call: ", names(true)),
    ];
    Vec::from_iter(notes.into_iter().flatten()).join("; ")
}
