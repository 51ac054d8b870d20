//! One recording of a workload, decoded, and held to what holds in every mode.

use std::collections::BTreeMap;
use std::error::Error;

use super::workload::{LEAVES_PER_ROUND, ROUNDS_BY_THREAD};
use crate::record::{self, Notice, Observer, Options, SnapshotCause};
use crate::units::grouped;
use crate::{Category, DecodeOptions, OpenOptions, Recording, Slice, Stats};

pub type Checked<T> = Result<T, Box<dyn Error>>;

pub struct Trial {
    pub recording: Recording,
    /// In order of thread and start.
    pub slices: Vec<Slice>,
    pub stats: Stats,
    /// The arguments at each hit of a trigger.
    pub hits: Vec<[u64; 2]>,
}

#[derive(Default)]
struct Hits(Vec<[u64; 2]>);

impl Observer for Hits {
    fn notice(&mut self, notice: Notice) {
        if let Notice::Snapshot { cause: SnapshotCause::Trigger(hit), .. } = notice {
            self.0.push(hit.arguments);
        }
    }

    fn pick_function(&mut self, _: &[String]) -> Result<usize, String> {
        Err("the self-test names its trigger".to_owned())
    }
}

fn is_call_of(slice: &Slice, function: &str) -> bool {
    matches!(slice.category, Category::Call | Category::Tail) && slice.name.ends_with(function)
}

impl Trial {
    pub fn record(options: &Options) -> Checked<Self> {
        let mut hits = Hits::default();
        let recorded = record::record(options, &mut hits)?;
        let status = recorded.command.map(record::LaunchedCommand::wait).transpose()?;
        recorded.error.map_or(Ok(()), Err)?;
        if status != Some(0) {
            return Err("the workload failed".into());
        }
        let recording = Recording::open(&recorded.path, &OpenOptions::default())?;
        let (slices, stats) = recording.slices(&DecodeOptions::default())?;
        let trial = Self { recording, slices, stats, hits: hits.0 };
        if trial.stats.gaps() > trial.losses() {
            let verdict = crate::cli::trust::verdict(&trial.stats.ledger);
            return Err([&[verdict], &trial.stats.warnings[..]].concat().join("\n").into());
        }
        Ok(trial)
    }

    /// The gaps that a sound CPU and recorder may have, when the trace comes too fast.
    fn losses(&self) -> u64 {
        self.stats.overflows + self.stats.lost_data
    }

    pub fn calls_of(&self, function: &str) -> usize {
        self.slices.iter().filter(|slice| is_call_of(slice, function)).count()
    }

    /// Says how many of the calls that were `made` have been `seen`.
    pub fn expect_calls(&self, seen: usize, made: usize) -> Checked<String> {
        let (found, of) = (grouped(seen as u64), grouped(made as u64));
        match self.losses() {
            _ if seen == made => Ok(format!("all {of} known calls came back")),
            losses @ 1.. if (1..made).contains(&seen) => Ok(format!(
                "{found} of {of} known calls came back, around {losses} marked overflows or full rings"
            )),
            _ => Err(format!("{of} calls were made, but the trace shows {found}").into()),
        }
    }

    /// For the workload of rounds and leaves.
    pub fn expect_rounds(&self) -> Checked<String> {
        let (by_thread, nested_leaves) = count_rounds(&self.slices);
        if self.losses() == 0 && by_thread != ROUNDS_BY_THREAD {
            return Err(format!(
                "the threads made {ROUNDS_BY_THREAD:?} rounds, but the trace shows {by_thread:?}"
            )
            .into());
        }
        let made = ROUNDS_BY_THREAD.iter().sum::<usize>() * (1 + LEAVES_PER_ROUND);
        self.expect_calls(by_thread.iter().sum::<usize>() + nested_leaves, made)
    }

    /// Adds to `note` that libipt walks the same instructions.
    pub fn confirmed(&self, note: &str) -> Checked<String> {
        let verification = self.recording.verify(&DecodeOptions::default(), &|_, _| {})?;
        match (verification.differences.first(), verification.instructions) {
            (Some(difference), _) => Err(format!("libipt disagrees: {difference}").into()),
            (None, 0) => Ok(format!("{note}; libipt could compare nothing")),
            (None, count) => {
                Ok(format!("{note}; libipt agrees on {} instructions", grouped(count)))
            }
        }
    }
}

/// Each thread's rounds, fewest first, and the leaves that lie within a round.
fn count_rounds(slices: &[Slice]) -> (Vec<usize>, usize) {
    let mut by_thread = BTreeMap::<u32, usize>::new();
    let (mut round, mut nested_leaves) = (None::<&Slice>, 0);
    for slice in slices {
        if is_call_of(slice, "::self_test_round") {
            *by_thread.entry(slice.tid).or_default() += 1;
            round = Some(slice);
        } else if is_call_of(slice, "::self_test_leaf") {
            let holds = |round: &Slice| round.depth < slice.depth && slice.end <= round.end;
            nested_leaves += usize::from(round.is_some_and(holds));
        }
    }
    let mut rounds = Vec::from_iter(by_thread.into_values());
    rounds.sort_unstable();
    (rounds, nested_leaves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_misplaced_call_is_noticed() {
        let slice = |tid, name: &str, depth| {
            let (name, category) = (format!("doctor::self_test_{name}").into(), Category::Call);
            Slice { pid: 1, tid, name, category, depth, start: 0, end: 0 }
        };
        let mut slices = Vec::new();
        for (tid, rounds) in [(1, 100), (2, 60)] {
            for _ in 0..rounds {
                slices.push(slice(tid, "round", 4));
                slices.extend((0..3).map(|_| slice(tid, "leaf", 5)));
            }
        }
        assert_eq!(count_rounds(&slices), (vec![60, 100], 480));
        assert_eq!(count_rounds(&slices[4..]), (vec![60, 99], 477));
        slices[1].depth = 4;
        assert_eq!(count_rounds(&slices).1, 479);
    }

    #[test]
    fn only_a_marked_loss_excuses_a_missing_call() {
        let (recording, _folder) = crate::test_samples::open_sample("signals");
        let mut trial =
            Trial { recording, slices: Vec::new(), stats: Stats::default(), hits: Vec::new() };
        assert!(trial.expect_calls(640, 640).is_ok() && trial.expect_calls(639, 640).is_err());
        trial.stats.overflows = 1;
        assert!(trial.expect_calls(639, 640).unwrap().contains("639 of 640"));
        assert!(trial.expect_calls(0, 640).is_err() && trial.expect_calls(641, 640).is_err());
    }
}
