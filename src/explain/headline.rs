//! A cause in one line.

use super::cause::{Cause, Kind};
use super::model::{Blamed, Group, SlowCall};
use super::wait_text::{blame, manner, who};
use super::wording::{Wording, brief};
use crate::calls::{Label, Subject};
use crate::units::{duration, grouped};

const MAX_BLAMED: usize = 3;

fn place(cause: &Cause, names: &Wording) -> String {
    let function =
        cause.function.map_or("code with no known frame".into(), |name| brief(name, names));
    match &cause.source {
        Some(source) => format!("{function}, {source}"),
        None => function,
    }
}

fn await_place(cause: &Cause, names: &Wording) -> String {
    cause.awaited.iter().map(|place| place.describe(|name| brief(name, names))).collect()
}

/// The library's function that the user's frame was in.
fn library_call(cause: &Cause, names: &Wording) -> Option<String> {
    let inner = cause.path.rsplit(|&name| Some(name) == cause.function).next()?;
    Some(brief(*inner.first().filter(|name| name.is_function())?, names))
}

pub fn headline(slow: &SlowCall, names: &Wording) -> String {
    let cause = &slow.cause;
    let (place, time) = (place(cause, names), duration(cause.excess()));
    let more = if cause.typical_cost.is_some_and(|cost| cost.time > 0) { " more" } else { "" };
    let within = library_call(cause, names).map_or(String::new(), |name| format!(" (in {name})"));
    let instructions = cause.typical_cost.map_or(String::new(), |typical| {
        let [this, usual] = [cause.cost, typical].map(|cost| grouped(cost.instructions));
        format!(": {this} instructions against {usual}")
    });
    let label = |wanted: fn(Label) -> bool| {
        let is_wanted = |subject| matches!(subject, Subject::Label(label) if wanted(label));
        cause.path.iter().find(|name| is_wanted(name.subject())).map(|&name| names.of(name))
    };
    let (waiting, blame) = (slow.chain.0.first(), blame(slow, names));
    match cause.kind {
        Kind::Callee if label(|label| label == Label::Guest).is_some() => {
            format!("a virtual machine ran under {place}, {time}{more}")
        }
        Kind::Callee if cause.is_new => {
            format!("it ran {place}, which the median call does not, {time}{within}")
        }
        Kind::Callee | Kind::OwnCode if !slow.is_compared => format!("{time} in {place}{within}"),
        Kind::Callee | Kind::OwnCode => {
            format!("{time} more work in {place}{within}{instructions}")
        }
        Kind::Stall => format!("a stall of {time} in {place}{within}{instructions}"),
        Kind::Fault => {
            format!("a page fault or other CPU exception in {place}{within}, {time}{more}")
        }
        Kind::Interrupt if cause.may_be_fault => format!(
            "an interrupt or a page fault in {place}, {time}{more}; to tell which, record with --events page-faults/period=1/"
        ),
        Kind::Interrupt => format!("an interrupt in {place}, {time}{more} in the kernel"),
        Kind::SystemCall => format!("a system call in {place}{within}, {time}{more} in the kernel"),
        Kind::Preempted if waiting.is_some_and(|waiting| waiting.blocked > 0) => {
            format!("woken but without a CPU in {place}, {time}{more}{blame}")
        }
        Kind::Preempted => format!("preempted in {place}, {time}{more}{blame}"),
        Kind::Blocked => {
            let manner = waiting.map_or(String::new(), |waiting| manner(waiting.kind));
            format!("blocked{manner} in {place}, {time}{more}{blame}")
        }
        Kind::Await => format!("it waited {time}{more} {}", await_place(cause, names)),
        Kind::Parked => format!("parked in {place}{within}, {time}{more}"),
        Kind::Gap => {
            let gap = label(|label| matches!(label, Label::Gap(_)));
            let gap = gap.map_or("outside the trace".into(), |gap| format!("in a gap, {gap}"));
            let rest = cause.beside_gaps.map_or(String::new(), |name| {
                format!("; most of the rest is in {}", brief(name, names))
            });
            format!("unknown; {time} of it are {gap}{rest}")
        }
    }
}

pub fn group_headline(Group { cause, calls, blamed, .. }: &Group, names: &Wording) -> String {
    let what = match cause.kind {
        Kind::Callee | Kind::OwnCode => "work",
        Kind::Stall => "stalls",
        Kind::Fault => "page faults",
        Kind::Interrupt if cause.may_be_fault => "interrupts or page faults",
        Kind::Interrupt => "interrupts",
        Kind::SystemCall => "system calls",
        Kind::Preempted => "preempted",
        Kind::Blocked => "blocked",
        Kind::Await => return format!("waiting {}", await_place(cause, names)),
        Kind::Parked => "parked",
        Kind::Gap => "unknown, for gaps in the trace",
    };
    let place = cause.function.map_or(String::new(), |name| format!(" in {}", brief(name, names)));
    let known = Vec::from_iter(blamed.iter().filter(|blamed| blamed.holder.evidence.is_some()));
    let describe = |blamed: &&Blamed| match blamed.calls == *calls {
        true => who(&blamed.holder),
        false => format!("{} ({})", who(&blamed.holder), grouped(blamed.calls)),
    };
    let mut holders = Vec::from_iter(known.iter().take(MAX_BLAMED).map(describe));
    holders.extend((known.len() > MAX_BLAMED).then(|| "others".into()));
    let waiting = if holders.is_empty() { "" } else { ", waiting for " };
    format!("{what}{place}{waiting}{}", holders.join(", "))
}
