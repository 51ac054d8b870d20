//! Records a workload whose calls are known, decodes it, and compares.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use crate::record::{self, Notice, Observer, Options, SnapshotCause, TargetChoice};
use crate::{Category, DecodeOptions, OpenOptions, Recording, Slice};

const ROUNDS_BY_THREAD: [usize; 2] = [60, 100];
const LEAVES_PER_ROUND: usize = 3;
const MARKER_ARGUMENTS: [u64; 2] = [0x5e1f, 0x7e57];

/// Runs in a second copy of this program.
pub fn run_workload() {
    let run_rounds = |count| (0..count).for_each(self_test_round);
    std::thread::scope(|scope| {
        scope.spawn(|| run_rounds(ROUNDS_BY_THREAD[0]));
        run_rounds(ROUNDS_BY_THREAD[1]);
    });
    let marker: extern "C" fn(u64, u64) = black_box(self_test_marker);
    marker(MARKER_ARGUMENTS[0], MARKER_ARGUMENTS[1]);
}

#[inline(never)]
fn self_test_round(round: usize) {
    (0..LEAVES_PER_ROUND).for_each(self_test_leaf);
    // Goes through the vDSO.
    black_box((round, Instant::now()));
}

// The strings keep the linker from folding these into other functions.
#[inline(never)]
fn self_test_leaf(number: usize) {
    black_box((number, "leaf"));
}

#[inline(never)]
extern "C" fn self_test_marker(first: u64, second: u64) {
    black_box((first, second, "marker"));
}

#[derive(Default)]
struct Hits(Vec<[u64; 2]>);

impl Observer for Hits {
    fn notice(&mut self, notice: Notice) {
        if let Notice::Snapshot { cause: SnapshotCause::Trigger { arguments, .. }, .. } = notice {
            self.0.push(arguments);
        }
    }

    fn pick_function(&mut self, _: &[String]) -> Result<usize, String> {
        Err("the self-test names its trigger".to_owned())
    }
}

/// Says what was proved. `workload_arguments` make this program call [`run_workload`].
pub fn run(workload_arguments: &[&str], with_trigger: bool) -> Result<String, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let mut command = vec![std::env::current_exe()?.into_os_string()];
    command.extend(workload_arguments.iter().map(Into::into));
    let options = Options {
        output: folder.path().join("perf.data"),
        subject: TargetChoice::Command(command),
        triggers: if with_trigger { vec!["self_test_marker".parse()?] } else { Vec::new() },
        keep_running: true,
        ..Options::default()
    };
    let mut hits = Hits::default();
    let recorded = record::record(&options, &mut hits)?;
    let status = recorded.command.map(record::LaunchedCommand::wait).transpose()?;
    recorded.error.map_or(Ok(()), Err)?;

    let recording = Recording::open(&recorded.path, &OpenOptions::default())?;
    let (slices, stats) = recording.slices(&DecodeOptions::default())?;
    let mut problems = compare(&slices);
    if stats.gaps() > 0 {
        problems.push(format!(
            "the trace has {} gaps ({} overflows)",
            stats.gaps(),
            stats.overflows
        ));
    }
    if with_trigger && hits.0 != [MARKER_ARGUMENTS] {
        problems.push(format!("the trigger reported {:x?}, not {MARKER_ARGUMENTS:x?}", hits.0));
    }
    if status != Some(0) {
        problems.push("the workload failed".to_owned());
    }
    if !problems.is_empty() {
        let kept = folder.keep().join("perf.data");
        let problems = problems.join("\n");
        return Err(format!("{problems}\nPlease report this, with {}.", kept.display()).into());
    }
    let calls = ROUNDS_BY_THREAD.iter().sum::<usize>() * (1 + LEAVES_PER_ROUND);
    let trigger = if with_trigger { ", and the trigger," } else { "" };
    Ok(format!(
        "all {calls} known calls on two threads{trigger} came back from {} instructions",
        stats.instructions
    ))
}

/// What is wrong with the slices, which are in order of thread and start.
fn compare(slices: &[Slice]) -> Vec<String> {
    let mut rounds_by_thread = BTreeMap::<u32, usize>::new();
    let mut round: Option<&Slice> = None;
    let mut nested_leaves = 0;
    for slice in
        slices.iter().filter(|slice| matches!(slice.category, Category::Call | Category::Tail))
    {
        if slice.name.ends_with("::self_test_round") {
            *rounds_by_thread.entry(slice.tid).or_default() += 1;
            round = Some(slice);
        } else if slice.name.ends_with("::self_test_leaf") {
            let holds = |round: &Slice| round.depth < slice.depth && slice.end <= round.end;
            nested_leaves += usize::from(round.is_some_and(holds));
        }
    }
    let mut rounds: Vec<_> = rounds_by_thread.into_values().collect();
    rounds.sort_unstable();
    let leaves = ROUNDS_BY_THREAD.iter().sum::<usize>() * LEAVES_PER_ROUND;
    let mut problems = Vec::new();
    if rounds != ROUNDS_BY_THREAD {
        problems.push(format!(
            "the threads made {ROUNDS_BY_THREAD:?} calls, but the trace shows {rounds:?}"
        ));
    }
    if nested_leaves != leaves {
        problems.push(format!(
            "{leaves} calls were nested in those, but the trace shows {nested_leaves}"
        ));
    }
    problems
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
        assert!(compare(&slices).is_empty());
        assert_eq!(compare(&slices[4..]).len(), 2);
        slices[1].depth = 4;
        assert_eq!(compare(&slices).len(), 1);
    }
}
