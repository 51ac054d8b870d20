//! A chain of waits in words.

use super::chain::{Holder, Waiting};
use super::model::SlowCall;
use super::outline::abridged;
use super::wording::{Wording, brief};
use crate::units::duration;
use crate::waits::{Evidence, Party, WaitKind};

/// How many of a stack's innermost frames a headline names.
const NAMED_FRAMES: usize = 2;

/// What follows "blocked".
pub fn manner(kind: WaitKind) -> String {
    use WaitKind::*;
    match kind {
        Preempted | Other => String::new(),
        Mutex | RwLock | Condition | Semaphore | Barrier | Channel | Futex | Child | Signal => {
            format!(" on a {}", kind.name())
        }
        Disk => " on the disk".into(),
        Accept => " by an accept".into(),
        _ => format!(" by a {}", kind.name()),
    }
}

/// Without its id.
pub fn who(holder: &Holder) -> String {
    let name = match holder.party {
        Party::Timer => "a timer",
        Party::Interrupt => "an interrupt",
        Party::Idle => "an idle CPU",
        Party::Unknown => "someone unknown",
        _ => &holder.name,
    };
    if holder.evidence == Some(Evidence::Likely) { format!("{name} (likely)") } else { name.into() }
}

/// What a headline says of the chain: the thread that took the time, and where.
pub fn blame(slow: &SlowCall, names: &Wording) -> String {
    let Some(holder) = slow.chain.blamed().filter(|holder| holder.party != Party::Unknown) else {
        return String::new();
    };
    let index = slow.chain.culprit().unwrap_or(0);
    let stack = slow.meanwhile.get(index).map_or(&[][..], |meanwhile| &meanwhile.stack);
    let frames = stack[stack.len().saturating_sub(NAMED_FRAMES)..].iter();
    let place = Vec::from_iter(frames.map(|&name| brief(name, names))).join(" > ");
    let place = if place.is_empty() { place } else { format!(" in {place}") };
    let through = match Vec::from_iter(slow.chain.threads().take(index).map(who))[..] {
        [] => String::new(),
        ref threads if threads.len() <= 3 => format!(", through {}", threads.join(" and ")),
        ref threads => format!(", through {} threads", threads.len()),
    };
    format!(", waiting for {}{place}{through}", who(holder))
}

fn with_evidence(holder: &Holder) -> String {
    let name = match holder.tid {
        Some(tid) => format!("{} {tid}", holder.name),
        None => who(&Holder { evidence: None, ..holder.clone() }),
    };
    holder.evidence.map_or(name.clone(), |evidence| format!("{name} ({})", evidence.name()))
}

fn account(waiting: &Waiting, names: &Wording) -> String {
    let place =
        waiting.function.map_or(String::new(), |name| format!(" in {}", brief(name, names)));
    let share = |holder: &Holder, whole: u64| match holder.time() < whole - whole / 10 {
        true => format!(" for {} of that", duration(holder.time())),
        false => String::new(),
    };
    let blocked = waiting.waker.as_ref().map(|waker| {
        let ending = match waker.party {
            Party::Unknown => "; the recording does not tell who woke it".into(),
            _ => format!(", woken by {}", with_evidence(waker)),
        };
        let (time, share) = (duration(waiting.blocked), share(waker, waiting.blocked));
        format!("{time} blocked{}{place}{ending}{share}", manner(waiting.kind))
    });
    let runnable = waiting.cpu_user.as_ref().map(|user| {
        let place = if blocked.is_some() { "" } else { &place };
        let meanwhile = match user.party {
            _ if waiting.runnable < waiting.blocked / 10 => String::new(),
            Party::Unknown => String::new(),
            Party::Idle => format!(", while its CPU was idle{}", share(user, waiting.runnable)),
            _ => format!(
                ", while {} had the CPU{}",
                with_evidence(user),
                share(user, waiting.runnable)
            ),
        };
        format!("{} runnable{place}{meanwhile}", duration(waiting.runnable))
    });
    Vec::from_iter(blocked.into_iter().chain(runnable)).join("; ")
}

/// Each wait, followed by the calls of the thread that it was for.
pub fn chain_lines(slow: &SlowCall, names: &Wording) -> Vec<String> {
    let (mut lines, mut waiter) = (Vec::new(), names.of_track(slow.waiter).thread);
    for (index, waiting) in slow.chain.0.iter().enumerate() {
        lines.push(format!("   {waiter}: {}", account(waiting, names)));
        let (Some(holder), Some(meanwhile)) = (waiting.holder(), slow.meanwhile.get(index)) else {
            break;
        };
        waiter.clone_from(&holder.name);
        lines.push(match meanwhile.branches[..] {
            [] => format!("   {waiter} was not traced meanwhile"),
            _ => format!("   {waiter}, meanwhile:"),
        });
        for (branch, indent) in abridged(&meanwhile.branches) {
            let time = duration(branch.cost.time);
            lines.push(format!("   {time:>12}  {indent}{}", brief(branch.name, names)));
        }
    }
    lines
}
