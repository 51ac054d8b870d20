//! Makes tasks of the polls in the trace, and of the arguments that the recorder saw them get.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::awaits::AwaitReader;
use super::model::{Piece, Request, Requests};
use super::polls::{Poll, Polled};
use super::state_machine::{Compiler, Outcome};
use crate::calls::{Names, Track};
use crate::image::Location;
use crate::recording::PollHit;
use crate::units::counted;

/// A breakpoint's time and the trace's may differ by this, besides the timer's step.
const CLOCK_SLACK_NS: u64 = 200;
/// GCC's states are even, and these are more than a coroutine has.
const GCC_STATES: u64 = 512;

/// A process, a function, and the address of a task's frame.
type Key = (u32, Location, u64);

/// A poll, as the trace and its breakpoint's hit tell it.
struct Sighting<'a> {
    time: u64,
    track: Track,
    /// `None` if the trace lacks it.
    poll: Option<&'a Poll>,
    /// `None` if the hit was lost.
    key: Option<Key>,
}

/// `hits` are in time order, each with its function. `step` is the timer's.
pub fn add_tasks(
    found: &mut Requests,
    threads: &[(Track, &[Poll])],
    hits: &[(&PollHit, Location)],
    (polled, names, step): (&Polled, &Names, Option<u64>),
) {
    let slack = step.map_or(u64::MAX, |step| step.saturating_mul(2).saturating_add(CLOCK_SLACK_NS));
    let sightings = pair_up(threads, hits, slack, (polled, names));
    let unknown = Vec::from_iter(sightings.iter().filter(|it| it.key.is_none()).map(|it| it.time));
    let first = found.list.len();
    string_together(&mut found.list, &sightings, polled, names);
    for task in &mut found.list[first..] {
        let next = unknown.get(unknown.partition_point(|&time| time < task.start()));
        task.has_gap |= next.is_some_and(|&time| time <= task.end() || task.is_end_inferred);
    }
    found.warnings.extend((!unknown.is_empty()).then(|| {
        format!(
            "the recording does not tell the task of {}, so the tasks under way then do not count as whole; record with a larger --sideband-size",
            counted(unknown.len() as u64, "poll")
        )
    }));
}

/// Gives each poll its thread's next hit, if their times agree within `slack`. In time order.
fn pair_up<'a>(
    threads: &[(Track, &'a [Poll])],
    hits: &[(&PollHit, Location)],
    slack: u64,
    (polled, names): (&Polled, &Names),
) -> Vec<Sighting<'a>> {
    let mut unpaired = FxHashMap::<_, VecDeque<Sighting>>::default();
    for &(hit, function) in hits {
        let Some(machine) = polled.machines.get(&function) else { continue };
        let track = Track::Thread(hit.thread);
        let key = Some((names.ids(track).0, function, hit.arguments[machine.frame_argument()]));
        let sighting = Sighting { time: hit.time, track, poll: None, key };
        unpaired.entry((track, function)).or_default().push_back(sighting);
    }
    let mut sightings = Vec::new();
    for &(track, polls) in threads {
        let mut by_entry = Vec::from_iter(polls);
        by_entry.sort_by_key(|poll| poll.events[0]);
        for poll in by_entry {
            let (time, hits) =
                (poll.times.start, unpaired.entry((track, poll.function)).or_default());
            sightings.extend(
                hits.drain(..hits.partition_point(|it| it.time.saturating_add(slack) < time)),
            );
            let hit = hits.pop_front_if(|hit| hit.time <= poll.times.end.saturating_add(slack));
            sightings.push(Sighting {
                time,
                track,
                poll: Some(poll),
                key: hit.and_then(|it| it.key),
            });
        }
    }
    sightings.extend(unpaired.into_values().flatten());
    sightings.sort_by_key(|sighting| (sighting.time, sighting.track));
    sightings
}

/// A poll continues the task at its address if it begins in the state that this was left in.
fn string_together(tasks: &mut Vec<Request>, polls: &[Sighting], polled: &Polled, names: &Names) {
    let mut reader = AwaitReader::new(polled, names);
    // Each with its index among the tasks, and its last poll.
    let mut open = FxHashMap::<Key, (usize, &Poll)>::default();
    let mut unfinished = FxHashSet::default();
    for &Sighting { poll, track, key, .. } in polls {
        let Some(key @ (_, function, frame)) = key else { continue };
        let Some(poll) = poll else {
            open.get(&key).into_iter().for_each(|&(index, _)| tasks[index].has_gap = true);
            continue;
        };
        let machine = polled.machines[&function];
        let is_first = machine.first_states().iter().any(|&state| reader.may_begin_in(poll, state));
        let earlier = open.remove(&key).filter(|(_, last)| match last.outcome {
            Outcome::Suspended(state) => !is_first || reader.may_begin_in(poll, state),
            Outcome::Hidden | Outcome::Unknown | Outcome::Finished => !is_first,
        });
        // GCC also calls the function to create a coroutine that starts later, and to destroy one.
        if machine.compiler == Compiler::Gcc
            && (poll.outcome == Outcome::Suspended(2)
                || !(0..GCC_STATES).step_by(2).any(|state| reader.may_begin_in(poll, state)))
        {
            continue;
        }
        let mut piece = Piece {
            track,
            times: poll.times.clone(),
            events: Some(poll.events),
            is_inferred: false,
            is_outside: false,
            waited_at: None,
        };
        let index = earlier.map_or(tasks.len(), |(index, _)| index);
        if let Some((_, last)) = earlier {
            piece.waited_at = Some(reader.between(last, poll));
            let follows = !matches!(last.outcome, Outcome::Suspended(state) if !reader.may_begin_in(poll, state));
            tasks[index].has_gap |= !follows;
            append(&mut tasks[index], piece);
        } else {
            let function = function.into();
            tasks.push(Request::new(names.of(function), Some(function), frame, piece));
        }
        let task = &mut tasks[index];
        task.has_gap |= poll.is_cut;
        task.is_cut |= earlier.is_none() && !is_first;
        task.is_end_inferred = poll.outcome == Outcome::Hidden;
        match poll.outcome {
            Outcome::Finished | Outcome::Hidden => unfinished.remove(&index),
            Outcome::Suspended(_) | Outcome::Unknown => unfinished.insert(index),
        };
        if poll.outcome != Outcome::Finished {
            open.insert(key, (index, poll));
        }
    }
    unfinished.into_iter().for_each(|index| tasks[index].is_cut = true);
}

/// A coroutine can be resumed before the poll that suspended it has returned.
fn append(task: &mut Request, piece: Piece) {
    let last = task.pieces.len() - 1;
    let Piece { track, times, events, .. } = &mut task.pieces[last];
    if let (Some([_, end]), Some([next, _])) = (events, piece.events)
        && *track == piece.track
        && *end > next
    {
        (*end, times.end) = (next, piece.times.start);
    }
    task.pieces.push(piece);
}
