//! Threads and processes over time. A tid that is used again names a new thread.

use std::ops::Index;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::attr::Task;
use super::spaces::{SpaceId, Spaces};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    /// Every CPU has an idle thread, and they all have tid 0.
    pub idle_on: Option<u32>,
    process: usize,
    /// How many of its process's address spaces were gone before it began.
    earlier_spaces: usize,
}

/// A fork that made a new process, whose thread starts with a copy of its parent's stack.
#[derive(Clone, Copy)]
pub struct Fork {
    pub time: u64,
    pub parent: ThreadId,
    pub child: ThreadId,
}

struct Process {
    main_thread: Option<ThreadId>,
    /// Each address space, with the time from which it holds. Never empty.
    spaces: Vec<(u64, SpaceId)>,
}

#[derive(Default)]
pub struct Tasks {
    threads: Vec<Thread>,
    processes: Vec<Process>,
    /// In time order.
    pub forks: Vec<Fork>,
    pub spaces: Spaces,
    /// A thread or a process began during the recording.
    pub(super) has_seen_a_birth: bool,
    latest_thread: FxHashMap<(u32, Option<u32>), ThreadId>,
    first_thread: FxHashMap<u32, ThreadId>,
    latest_process: FxHashMap<u32, usize>,
}

impl Index<ThreadId> for Tasks {
    type Output = Thread;

    fn index(&self, thread: ThreadId) -> &Thread {
        &self.threads[thread.0 as usize]
    }
}

impl Tasks {
    pub fn ids(&self) -> impl ExactSizeIterator<Item = ThreadId> + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }

    /// The last thread that had this id.
    pub fn latest(&self, tid: u32) -> Option<ThreadId> {
        self.latest_thread.get(&(tid, None)).copied()
    }

    pub fn process_name(&self, thread: ThreadId) -> &str {
        &self[self.processes[self[thread].process].main_thread.unwrap_or(thread)].name
    }

    /// The thread's address space at `time`, and the time of the next exec.
    pub fn space_at(&self, thread: ThreadId, time: u64) -> (SpaceId, u64) {
        let spaces = &self.processes[self[thread].process].spaces;
        let next = spaces.partition_point(|&(from, _)| from <= time).max(1);
        (spaces[next - 1].1, spaces.get(next).map_or(u64::MAX, |&(from, _)| from))
    }

    /// The address spaces that the thread can have run in, in order.
    pub fn spaces_of(&self, thread: ThreadId) -> impl Iterator<Item = SpaceId> {
        let Thread { process, earlier_spaces, .. } = self[thread];
        self.processes[process].spaces[earlier_spaces..].iter().map(|&(_, space)| space)
    }

    fn add_process(&mut self, pid: u32, forked_from: Option<(SpaceId, u64)>) -> usize {
        self.processes.push(Process {
            main_thread: None,
            spaces: vec![(0, self.spaces.create(pid, forked_from))],
        });
        self.latest_process.insert(pid, self.processes.len() - 1);
        self.processes.len() - 1
    }

    fn add_thread(
        &mut self,
        Task { pid, tid }: Task,
        idle_on: Option<u32>,
        name: String,
    ) -> ThreadId {
        let process =
            self.latest_process.get(&pid).copied().unwrap_or_else(|| self.add_process(pid, None));
        let id = ThreadId(self.threads.len() as u32);
        if pid == tid {
            self.processes[process].main_thread = Some(id);
        }
        let earlier_spaces = self.processes[process].spaces.len() - 1;
        self.threads.push(Thread { pid, tid, name, idle_on, process, earlier_spaces });
        self.latest_thread.insert((tid, idle_on), id);
        self.first_thread.entry(tid).or_insert(id);
        id
    }

    /// The thread that `task` names now. One that was not heard of before is added.
    #[inline]
    pub(super) fn thread(&mut self, task: Task, cpu: Option<u32>) -> ThreadId {
        let idle_on = cpu.filter(|_| task.tid == 0);
        let known = self.latest_thread.get(&(task.tid, idle_on)).copied();
        known.unwrap_or_else(|| self.add_unnamed(task, idle_on))
    }

    #[cold]
    fn add_unnamed(&mut self, task: Task, idle_on: Option<u32>) -> ThreadId {
        let name = match idle_on {
            Some(cpu) => format!("swapper/{cpu}"),
            None if task == Task::UNKNOWN => "unknown thread".into(),
            None => format!(":{}", task.tid),
        };
        self.add_thread(task, idle_on, name)
    }

    pub(super) fn first_with_tid(&mut self, tid: u32) -> ThreadId {
        let known = self.first_thread.get(&tid).copied();
        known.unwrap_or_else(|| self.thread(Task { pid: tid, tid }, None))
    }

    pub(super) fn fork(&mut self, time: u64, parent: Task, child: Task) {
        let parent_id = self.thread(parent, None);
        self.has_seen_a_birth = true;
        let is_process = child.pid != parent.pid;
        if is_process {
            self.add_process(child.pid, Some((self.space_at(parent_id, time).0, time)));
        }
        let child = self.add_thread(child, None, self[parent_id].name.clone());
        if is_process {
            self.forks.push(Fork { time, parent: parent_id, child });
        }
    }

    pub(super) fn rename(&mut self, thread: ThreadId, name: &[u8]) {
        self.threads[thread.0 as usize].name = String::from_utf8_lossy(name).into_owned();
    }

    pub(super) fn exec(&mut self, time: u64, thread: ThreadId) {
        let Thread { pid, process, .. } = self[thread];
        self.processes[process].spaces.push((time, self.spaces.create(pid, None)));
    }
}
