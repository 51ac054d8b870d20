//! Turns the selected pids, tids, CPUs and times into threads and streams.

use rustc_hash::FxHashSet;

use super::options::DecodeOptions;
use crate::error::{Error, Result};
use crate::flow::{END_OF_TIME, Selected};
use crate::recording::{Capture, Sample, Stream};
use crate::stack::Cut;

pub struct Selection {
    pub selected: Selected,
    /// By thread: selected, or able to hand a stack to one that is, by a fork or as a fiber.
    pub needed: Vec<bool>,
    cpus: Vec<u32>,
}

/// Fails if an id is not among the known ones, and lists those.
fn check(flag: &str, wanted: &[u32], known: impl Iterator<Item = u32>) -> Result<()> {
    const MAX_LISTED: usize = 20;
    let mut known: Vec<u32> = known.filter(|&id| id != u32::MAX).collect();
    let Some(absent) = wanted.iter().find(|id| !known.contains(id)) else { return Ok(()) };
    known.sort_unstable();
    known.dedup();
    let mut listed: Vec<String> =
        known.iter().rev().take(MAX_LISTED).rev().map(u32::to_string).collect();
    if known.len() > MAX_LISTED {
        listed.insert(0, "...".into());
    }
    Err(Error::Selection(match listed.join(", ") {
        list if list.is_empty() => format!(
            "--{flag} {absent}: the recording has a ring per thread, and does not say where each ran; use --tid"
        ),
        list => format!("--{flag} {absent} is not in the recording, which has {list}"),
    }))
}

impl Selection {
    pub fn new(capture: &Capture, options: &DecodeOptions) -> Result<Self> {
        let tasks = &capture.history.tasks;
        check("pid", &options.pids, tasks.ids().map(|id| tasks[id].pid))?;
        check("tid", &options.tids, tasks.ids().map(|id| tasks[id].tid))?;
        let sampled_cpus = capture.history.samples.iter().filter_map(|sample| sample.cpu);
        check(
            "cpu",
            &options.cpus,
            capture.streams.iter().filter_map(Stream::cpu).chain(sampled_cpus),
        )?;

        let allows = |list: &[u32], id: u32| list.is_empty() || list.contains(&id);
        let threads: Vec<bool> = tasks
            .ids()
            .map(|id| allows(&options.pids, tasks[id].pid) && allows(&options.tids, tasks[id].tid))
            .collect();
        let mut processes: FxHashSet<u32> =
            tasks.ids().filter(|id| threads[id.0 as usize]).map(|id| tasks[id].pid).collect();
        if processes.is_empty() {
            return Err(Error::Selection(
                "no thread matches both --pid and --tid; pass one of them".into(),
            ));
        }
        for fork in tasks.forks.iter().rev() {
            if processes.contains(&tasks[fork.child].pid) {
                processes.insert(tasks[fork.parent].pid);
            }
        }
        let times = options
            .times
            .clone()
            .map_or(0..=END_OF_TIME, |times| *times.start()..=END_OF_TIME.min(*times.end()));
        if times.is_empty() {
            return Err(Error::Selection("the selected time ends before it starts".into()));
        }
        let needed = tasks.ids().map(|id| processes.contains(&tasks[id].pid)).collect();
        Ok(Self { selected: Selected { times, threads }, needed, cpus: options.cpus.clone() })
    }

    pub fn has_window(&self) -> bool {
        self.selected.times != (0..=END_OF_TIME)
    }

    pub fn has_cpus(&self) -> bool {
        !self.cpus.is_empty()
    }

    pub fn is_everything(&self) -> bool {
        !self.has_window() && self.has_all_threads()
    }

    /// Wherever they ran.
    pub fn has_all_threads(&self) -> bool {
        !self.has_cpus() && !self.selected.threads.contains(&false)
    }

    /// Whether it takes parts of threads' tracks, and not just some tracks whole.
    pub fn cuts_tracks(&self) -> bool {
        self.has_window() || self.has_cpus()
    }

    /// What must be stitched to know the stacks in this selection. Cuts share one index, whichever
    /// threads they show.
    pub fn uncut(&self) -> Self {
        let needed = Vec::from_iter(self.needed.iter().map(|&needed| needed || self.cuts_tracks()));
        let selected = Selected { times: 0..=END_OF_TIME, threads: needed.clone() };
        Self { selected, needed, cpus: Vec::new() }
    }

    pub fn cut(&self) -> Cut {
        let Selected { times, threads } = &self.selected;
        // Times are stamped a nanosecond late after a hole, even at the end of time.
        let times = if self.has_window() { times.clone() } else { 0..=u64::MAX };
        Cut { times, threads: threads.clone(), cpus: self.cpus.clone() }
    }

    pub fn has_stream(&self, stream: &Stream) -> bool {
        self.has_cpu(stream.cpu())
    }

    pub fn has_sample(&self, sample: &Sample) -> bool {
        self.selected.times.contains(&sample.time)
            && self.selected.threads[sample.thread.0 as usize]
            && self.has_cpu(sample.cpu)
    }

    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.contains(&cpu))
    }
}
