//! Finds the threads that may have missed a switch of the events that they inherit.
//!
//! The kernel's `inherit_event` reads the creator's state before it links the copy, so a thread
//! that is being created while an event is enabled or disabled may keep the old state for good.
//! Its FORK record comes once it is linked. A thread creates one thread at a time, so only its first
//! FORK after a switch is in doubt, and the cure is to make the switch again.

use rustc_hash::FxHashMap;

use super::tracker::TaskChange;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Its own events are right from this time on, but it may have been creating a thread then.
    RightSince(u64),
    /// Whatever it creates is right too.
    Settled,
}

/// The default is for a recording in which nothing has been switched.
#[derive(Default)]
pub(super) struct BirthRace {
    switched_at: Option<u64>,
    /// A thread that is not listed has been right since the switch.
    threads: FxHashMap<u32, State>,
}

impl BirthRace {
    /// `time` is when the switch was complete.
    pub fn note_switch(&mut self, time: u64) {
        self.switched_at = Some(time);
        self.threads.clear();
    }

    /// Calls `switch_again` if `changes` hold a birth that is in doubt. It gives the time afterwards.
    pub fn repair<E>(
        &mut self,
        changes: &[TaskChange],
        switch_again: impl FnOnce() -> Result<u64, E>,
    ) -> Result<(), E> {
        let Some(switched_at) = self.switched_at else { return Ok(()) };
        let mut doubtful = Vec::new();
        for change in changes {
            if let TaskChange::Exited { tid, .. } = change {
                self.threads.remove(tid);
            }
            let &TaskChange::Born { tid, creator, time, .. } = change else { continue };
            let state = self.threads.entry(creator.tid).or_insert(State::RightSince(switched_at));
            let inherited = match *state {
                State::Settled => State::Settled,
                State::RightSince(since) => {
                    if time > since {
                        *state = State::Settled;
                    }
                    doubtful.push(tid);
                    State::RightSince(u64::MAX)
                }
            };
            self.threads.insert(tid, inherited);
        }
        if !doubtful.is_empty() {
            let repaired = State::RightSince(switch_again()?);
            self.threads.extend(doubtful.into_iter().map(|tid| (tid, repaired)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::tracker::Creator;

    /// Whether a birth, as creator, child and time, leads to a repair, which ends 5 ns after it.
    fn repairs(race: &mut BirthRace, (creator, tid, time): (u32, u32, u64)) -> bool {
        let creator = Creator { pid: 1, tid: creator };
        let mut is_repaired = false;
        let switch_again = || {
            is_repaired = true;
            Ok::<_, ()>(time + 5)
        };
        race.repair(&[TaskChange::Born { pid: 1, tid, creator, time }], switch_again).unwrap();
        is_repaired
    }

    #[test]
    fn each_creator_is_in_doubt_until_its_first_birth_after_the_switch() {
        let mut race = BirthRace::default();
        assert!(!repairs(&mut race, (1, 2, 10)));
        race.note_switch(100);
        for (birth, is_in_doubt) in [
            ((1, 3, 90), true),
            ((1, 4, 9000), true),
            // Thread 4 may itself have been wrong until 9005.
            ((4, 5, 9002), true),
            ((4, 6, 9010), true),
            ((4, 7, 9020), false),
            ((1, 8, 9030), false),
            ((8, 9, 9040), false),
            ((2, 10, 9050), true),
        ] {
            assert_eq!(repairs(&mut race, birth), is_in_doubt, "{birth:?}");
        }
        race.note_switch(10_000);
        assert!(repairs(&mut race, (1, 11, 10_001)));
    }
}
