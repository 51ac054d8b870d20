//! One ring's context switches, less those that no trace needs.
//!
//! Where a ring has no trace, a decoder still has one question for its switches: has this thread
//! run since the trace last showed it? One stay on the CPU answers that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::{Backlog, Role};
use crate::record::batch::Sighting;

/// For each thread, the times in order at which some ring's trace shows it.
pub(super) type Appearances = FxHashMap<u32, Vec<u64>>;

/// Sorts the switches out while the trace is paused.
#[derive(Default)]
struct Pause {
    /// The threads whose first stay is kept.
    have_run: FxHashSet<u32>,
    /// The arrival of a stay that is left out. If the pause ends first, it names the trace's thread.
    skipped: Option<(Sighting, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Switches {
    pub backlog: Backlog,
    pause: Option<Pause>,
}

impl Switches {
    /// `traced` has the threads that have run while the trace was on.
    pub fn add(&mut self, seen: Sighting, role: Role, record: &[u8], traced: &mut FxHashSet<u32>) {
        if let Some(pause) = &mut self.pause {
            if role == Role::Arrival {
                let is_first = traced.contains(&seen.tid) && pause.have_run.insert(seen.tid);
                pause.skipped = (!is_first).then(|| (seen, record.to_vec()));
            }
            if pause.skipped.is_some() {
                pause.skipped.take_if(|_| role == Role::Departure);
                return;
            }
        }
        traced.insert(seen.tid);
        self.backlog.push(seen, role, record);
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        if is_paused {
            self.pause.get_or_insert_default();
        } else if let Some((seen, record)) = self.pause.take().and_then(|pause| pause.skipped) {
            self.backlog.push(seen, Role::Arrival, &record);
        }
    }

    /// Where the stay begins that was going on at `time`, or was the last before it.
    fn stay_at(&self, time: u64) -> usize {
        let older = self.backlog.entries().range(..self.backlog.count_before(time));
        let last = |role| older.clone().rposition(|entry| entry.role == role);
        last(Role::Arrival).or_else(|| last(Role::TraceStart)).unwrap_or(0)
    }

    /// The threads that have had the CPU from `time` on.
    pub fn sightings_from(&self, time: u64) -> impl Iterator<Item = Sighting> {
        self.backlog.sightings().skip(self.stay_at(time))
    }

    /// Drops the stays before `time`, where the ring's trace begins. A thread keeps its last stay
    /// before each time that it appears `elsewhere`, and the last of all if it is still `traced`.
    pub fn thin_before(&mut self, time: u64, elsewhere: &Appearances, traced: &FxHashSet<u32>) {
        let count = self.stay_at(time);
        let (mut next_stays, mut verdicts) = (FxHashMap::default(), Vec::new());
        let older = self.backlog.entries().range(..count);
        for stay in older.rev().filter(|entry| entry.role == Role::Arrival) {
            let times = elsewhere.get(&stay.tid).map_or(&[][..], Vec::as_slice);
            let appears = times.get(times.partition_point(|&time| time < stay.time));
            verdicts.push(match next_stays.insert(stay.tid, stay.time) {
                Some(next_stay) => appears.is_some_and(|&time| time < next_stay),
                None => appears.is_some() || traced.contains(&stay.tid),
            });
        }
        let mut is_needed = false;
        self.backlog.thin(count, |entry| {
            if entry.role == Role::Arrival {
                is_needed = verdicts.pop() == Some(true);
            }
            is_needed && entry.role != Role::TraceStart && !entry.is_written
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stay is a thread and its arrival, and lasts for 5 ns.
    fn add_stays(switches: &mut Switches, stays: &[(u32, u64)], traced: &mut FxHashSet<u32>) {
        for &(tid, time) in stays {
            switches.add(Sighting { tid, time }, Role::Arrival, &[0], traced);
            switches.add(Sighting { tid, time: time + 5 }, Role::Departure, &[0], traced);
        }
    }

    fn times(switches: &Switches) -> Vec<u64> {
        switches.backlog.sightings().map(|seen| seen.time).collect()
    }

    #[test]
    fn before_the_trace_only_stays_that_a_decoder_asks_for_are_kept() {
        let mut switches = Switches::default();
        let stays =
            [(1, 10), (1, 20), (1, 30), (1, 40), (2, 50), (2, 60), (4, 67), (3, 75), (2, 90)];
        add_stays(&mut switches, &stays, &mut FxHashSet::default());
        let elsewhere = Appearances::from_iter([(1, vec![27])]);
        for _ in 0..2 {
            switches.thin_before(77, &elsewhere, &FxHashSet::from_iter([2]));
            assert_eq!(times(&switches), [20, 25, 60, 65, 75, 80, 90, 95]);
        }
    }

    #[test]
    fn a_pause_keeps_the_first_stay_of_each_traced_thread_and_the_one_that_outlasts_it() {
        let (mut switches, mut traced) = (Switches::default(), FxHashSet::default());
        add_stays(&mut switches, &[(1, 10)], &mut traced);
        switches.set_paused(true);
        add_stays(&mut switches, &[(2, 20), (1, 30), (2, 40), (1, 50)], &mut traced);
        switches.add(Sighting { tid: 2, time: 60 }, Role::Arrival, &[0], &mut traced);
        assert_eq!(times(&switches), [10, 15, 30, 35]);
        switches.set_paused(false);
        assert_eq!(times(&switches), [10, 15, 30, 35, 60]);
    }
}
