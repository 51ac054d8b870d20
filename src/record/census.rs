//! The threads, processes and mappings that the recorder knows of.
//!
//! Their records reach the recording only when its trace or its samples show the thread. So a
//! program that makes a million threads while the recorder waits costs neither disk nor memory.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::Sighting;
use super::code::Code;
use crate::recording::write::{ProcessMapping, SampleId, Synthetic};

/// The last records of a thread that has exited may be in a ring for this long.
const GRACE_NS: u64 = 200_000_000;
/// How many threads and mappings may be added before it is worth looking for obsolete ones.
const MIN_GARBAGE: usize = 4096;

/// A record that may be in the recording already.
#[derive(Default)]
struct Note {
    bytes: Vec<u8>,
    is_written: bool,
}

impl Note {
    fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_written: false }
    }

    fn write(&mut self, records: &mut Vec<u8>, will_repeat: bool) {
        if !std::mem::replace(&mut self.is_written, !will_repeat) {
            records.extend(&self.bytes);
        }
    }
}

struct Mapped {
    id: SampleId,
    mapping: ProcessMapping,
    code: Code,
    is_written: bool,
}

/// One address space, from the fork or the exec that made it.
#[derive(Default)]
struct Program {
    /// The process whose mappings it began with.
    forked_from: Option<u32>,
    replaced_at: Option<u64>,
    exec: Note,
    mappings: Vec<Mapped>,
}

/// Which part of a thread's life, and so of its process's, is needed.
struct Need {
    since: u64,
    /// When children that are needed took their copies of its mappings.
    forks: Vec<u64>,
}

impl Need {
    fn covers(&self, program: &Program) -> bool {
        program.replaced_at.is_none_or(|replaced| {
            replaced >= self.since || self.forks.iter().any(|&fork| fork <= replaced)
        })
    }
}

#[derive(Default)]
struct Thread {
    pid: u32,
    born: u64,
    ended: Option<u64>,
    name: Rc<[u8]>,
    /// Its FORK, its latest COMM and its EXIT.
    birth: Note,
    naming: Note,
    exit: Note,
    /// Only a process's first thread has these, the current one last.
    programs: Vec<Program>,
}

/// A tid and which of its bearers is meant.
type Key = (u32, usize);

/// What a set of sightings needs from the census.
#[derive(Default)]
pub(super) struct Extract {
    pub records: Vec<u8>,
    pub code: Vec<Code>,
    pub pids: FxHashSet<u32>,
}

#[derive(Default)]
pub(super) struct Census {
    /// The bearers of each tid, the oldest first.
    threads: FxHashMap<u32, Vec<Thread>>,
    /// The time of the latest record.
    newest: u64,
    size: usize,
    size_after_pruning: usize,
}

impl Census {
    pub fn knows(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn is_alive(&self, tid: u32) -> bool {
        self.latest(tid).is_some_and(|thread| thread.ended.is_none())
    }

    pub fn newest(&self) -> u64 {
        self.newest
    }

    pub fn live_threads(&self) -> impl Iterator<Item = (u32, Sighting)> {
        self.threads.iter().filter_map(|(&tid, bearers)| {
            let thread = bearers.last().filter(|thread| thread.ended.is_none())?;
            Some((thread.pid, Sighting { tid, time: self.newest }))
        })
    }

    /// Whether this is the last thing that was mapped at its address.
    pub fn has_mapping(&self, pid: u32, mapping: &ProcessMapping) -> bool {
        let program = self.latest(pid).and_then(|leader| leader.programs.last());
        let known =
            program.iter().flat_map(|program| &program.mappings).map(|known| &known.mapping);
        let last = known.rev().find(|known| known.contains(mapping.start));
        last.is_some_and(|known| {
            known.path == mapping.path && known.contains(mapping.start + mapping.length - 1)
        })
    }

    fn latest(&self, tid: u32) -> Option<&Thread> {
        self.threads.get(&tid)?.last()
    }

    /// The thread that has `tid` now. If its birth was missed, it is added.
    fn current(&mut self, pid: u32, tid: u32, time: u64) -> &mut Thread {
        self.newest = self.newest.max(time);
        if self.latest(tid).is_none_or(|thread| thread.pid != pid) {
            self.add(tid, Thread { pid, born: time, ..Thread::default() });
        }
        self.threads
            .get_mut(&tid)
            .and_then(|bearers| bearers.last_mut())
            .expect("it was just added")
    }

    fn add(&mut self, tid: u32, thread: Thread) {
        self.size += 1;
        let bearers = self.threads.entry(tid).or_insert_with(|| Vec::with_capacity(1));
        if let Some(earlier) = bearers.last_mut() {
            earlier.ended.get_or_insert(thread.born);
        }
        bearers.push(thread);
    }

    /// A thread that was found in /proc.
    pub fn note_existing(&mut self, id: SampleId, parent: u32, name: &[u8]) {
        let birth = Note::new(Synthetic(id).existing_thread(parent));
        self.add(id.tid, Thread { pid: id.pid, born: id.time, birth, ..Thread::default() });
        self.note_name(id, name);
    }

    /// `child` has the new thread's ids. It gets a record of its own for the name that it inherits,
    /// since its creator may never be written.
    pub fn note_fork(&mut self, creator: SampleId, child: SampleId, record: &[u8]) {
        let program = || Program { forked_from: Some(creator.pid), ..Program::default() };
        let programs = Vec::from_iter((child.pid != creator.pid).then(program));
        let name = self.latest(creator.tid).map(|creator| creator.name.clone());
        let (pid, born, birth) = (child.pid, child.time, Note::new(record));
        self.add(child.tid, Thread { pid, born, birth, programs, ..Thread::default() });
        name.iter().filter(|name| !name.is_empty()).for_each(|name| self.note_name(child, name));
    }

    pub fn note_name(&mut self, id: SampleId, name: &[u8]) {
        let thread = self.current(id.pid, id.tid, id.time);
        (thread.name, thread.naming) = (name.into(), Note::new(Synthetic(id).thread_name(name)));
    }

    pub fn note_exec(&mut self, id: SampleId, record: &[u8]) {
        self.size += 1;
        let leader = self.current(id.pid, id.pid, id.time);
        // If another thread ran `exec`, the first one has exited, and that thread has taken its tid.
        (leader.ended, leader.exit) = (None, Note::default());
        if let Some(program) = leader.programs.last_mut() {
            program.replaced_at = Some(id.time);
        }
        leader.programs.push(Program { exec: Note::new(record), ..Program::default() });
    }

    pub fn note_mapping(&mut self, id: SampleId, mapping: ProcessMapping, code: Code) {
        self.size += 1;
        let programs = &mut self.current(id.pid, id.pid, id.time).programs;
        if programs.is_empty() {
            programs.push(Program::default());
        }
        let current = programs.len() - 1;
        let mapped = Mapped { id, mapping, code, is_written: false };
        programs[current].mappings.push(mapped);
    }

    pub fn note_exit(&mut self, id: SampleId, record: &[u8]) {
        let thread = self.current(id.pid, id.tid, id.time);
        (thread.ended, thread.exit) = (Some(id.time), Note::new(record));
    }

    fn bearer(&self, tid: u32, time: u64) -> Option<Key> {
        let later = self.threads.get(&tid)?.partition_point(|thread| thread.born <= time);
        Some((tid, later.saturating_sub(1)))
    }

    /// The threads that were sighted, the first threads of their processes, and those of the
    /// processes that these have their mappings from.
    fn resolve(&self, sightings: impl IntoIterator<Item = Sighting>) -> FxHashMap<Key, Need> {
        let mut needed = FxHashMap::<Key, Need>::default();
        let unseen = || Need { since: u64::MAX, forks: Vec::new() };
        for Sighting { tid, time } in sightings {
            let Some(key) = self.bearer(tid, time) else { continue };
            if needed.get(&key).is_none_or(|need| need.since > time) {
                let thread = &self.threads[&tid][key.1];
                for key in [key].into_iter().chain(self.bearer(thread.pid, thread.born)) {
                    let need = needed.entry(key).or_insert_with(unseen);
                    need.since = need.since.min(time);
                }
            }
        }
        let (mut heirs, mut settled) =
            (Vec::from_iter(needed.keys().copied()), FxHashSet::default());
        while let Some(key) = heirs.pop() {
            let heir = &self.threads[&key.0][key.1];
            let first = heir.programs.first().filter(|first| needed[&key].covers(first));
            let parent = first.and_then(|first| self.bearer(first.forked_from?, heir.born));
            if let Some(parent) = parent.filter(|_| settled.insert(key)) {
                needed.entry(parent).or_insert_with(unseen).forks.push(heir.born);
                heirs.push(parent);
            }
        }
        needed.values_mut().for_each(|need| need.forks.sort_unstable());
        needed
    }

    /// What these threads need and has not been written. Unless the next extract `will_repeat` it,
    /// it counts as written from now on.
    pub fn extract(&mut self, sightings: &[Sighting], will_repeat: bool) -> Extract {
        let mut needed = Vec::from_iter(self.resolve(sightings.iter().copied()));
        // Records with the same time are read in the file's order, and a process must come first.
        needed.sort_by_key(|&((tid, index), _)| (self.threads[&tid][index].pid != tid, tid, index));
        let mut extract = Extract::default();
        for ((tid, index), need) in needed {
            let Some(bearers) = self.threads.get_mut(&tid) else { continue };
            let Thread { pid, birth, naming, exit, programs, .. } = &mut bearers[index];
            extract.pids.insert(*pid);
            birth.write(&mut extract.records, will_repeat);
            for program in programs.iter_mut().filter(|program| need.covers(program)) {
                program.write(&mut extract, will_repeat);
            }
            naming.write(&mut extract.records, will_repeat);
            exit.write(&mut extract.records, will_repeat);
        }
        extract
    }

    /// The code of the sighted threads that are alive, as far as it was mapped by the time `settled`.
    pub fn lasting_code(&self, sightings: &[Sighting], settled: u64) -> Vec<Code> {
        let alive = sightings.iter().filter(|seen| self.is_alive(seen.tid));
        let mut code = Vec::new();
        for ((tid, index), need) in
            self.resolve(alive.map(|&seen| Sighting { time: self.newest, ..seen }))
        {
            let programs = self.threads[&tid][index].programs.iter();
            let mappings = programs
                .filter(|program| need.covers(program))
                .flat_map(|program| &program.mappings);
            code.extend(
                mappings
                    .filter(|mapped| mapped.id.time <= settled)
                    .map(|mapped| mapped.code.clone()),
            );
        }
        code
    }

    /// Whether enough has been added to pay for [`Census::prune`].
    pub fn has_grown(&self) -> bool {
        self.size > self.size_after_pruning * 3 / 2 + MIN_GARBAGE
    }

    /// Forgets what neither these sightings, which are complete `until` some time, nor any later
    /// ones can need. `exists` finds the threads whose EXIT was lost.
    pub fn prune(&mut self, sightings: Vec<Sighting>, until: u64, exists: impl Fn(u32) -> bool) {
        let recently = until.saturating_sub(GRACE_NS);
        let mut wanted = sightings;
        for (&tid, bearers) in &mut self.threads {
            for thread in bearers {
                if thread.ended.is_none() && thread.born < recently && !exists(tid) {
                    thread.ended = Some(self.newest);
                }
                let may_be_sighted = thread.ended.is_none_or(|ended| ended >= recently);
                wanted.extend(
                    may_be_sighted.then_some(Sighting { tid, time: recently.max(thread.born) }),
                );
            }
        }
        let needed = self.resolve(wanted);
        self.size = 0;
        self.threads.retain(|&tid, bearers| {
            let mut indexes = 0..;
            bearers.retain_mut(|thread| {
                let need = indexes.next().and_then(|index| needed.get(&(tid, index)));
                let Some(need) = need else { return false };
                thread.programs.retain(|program| need.covers(program));
                self.size += 1;
                for program in &mut thread.programs {
                    program.forget_replaced(need);
                    self.size += 1 + program.mappings.len();
                }
                true
            });
            !bearers.is_empty()
        });
        self.size_after_pruning = self.size;
    }
}

impl Program {
    fn write(&mut self, extract: &mut Extract, will_repeat: bool) {
        self.exec.write(&mut extract.records, will_repeat);
        let written = self.mappings.partition_point(|mapped| mapped.is_written);
        for Mapped { id, mapping, code, is_written } in &mut self.mappings[written..] {
            extract.records.extend(Synthetic(*id).mapping(mapping, code.build_id()));
            extract.code.push(code.clone());
            *is_written = !will_repeat;
        }
    }

    /// A JIT makes the same pages executable again and again.
    fn forget_replaced(&mut self, need: &Need) {
        // For each address, the length and the time of the next mapping there.
        let mut next = FxHashMap::<u64, (u64, u64)>::default();
        self.mappings.reverse();
        self.mappings.retain(|Mapped { id, mapping, .. }| {
            let next_fork = need.forks.get(need.forks.partition_point(|&fork| fork < id.time));
            let needed_at = need.since.min(*next_fork.unwrap_or(&u64::MAX));
            let is_hidden =
                |&(length, time): &(u64, u64)| length >= mapping.length && time < needed_at;
            let shows = !next.get(&mapping.start).is_some_and(is_hidden);
            next.extend(shows.then_some((mapping.start, (mapping.length, id.time))));
            shows
        });
        self.mappings.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::attrs::EventKind;
    use crate::recording::Sideband;

    const SECOND: u64 = 1_000_000_000;

    fn id(pid: u32, tid: u32, seconds: u64) -> SampleId {
        SampleId { pid, tid, time: seconds * SECOND, ..SampleId::default() }
    }

    fn map(census: &mut Census, id: SampleId, path: &str) {
        let mapping = ProcessMapping {
            start: 0x1000,
            length: 0x1000,
            file_offset: 0,
            device: (0, 0),
            inode: 0,
            protection: 5,
            flags: 2,
            path: path.into(),
        };
        census.note_mapping(id, mapping, Code::Nothing);
    }

    /// The names and the mapped files in the extract for one thread at one time.
    fn extracted(census: &mut Census, tid: u32, seconds: u64, will_repeat: bool) -> Vec<String> {
        let records =
            census.extract(&[Sighting { tid, time: seconds * SECOND }], will_repeat).records;
        let text = |record: crate::recording::RingRecord| match record.content? {
            Sideband::UserMap(map) => Some((map.task.tid, map.path.escape_ascii().to_string())),
            Sideband::Name { task, name, .. } => Some((task.tid, name.escape_ascii().to_string())),
            _ => None,
        };
        let found = EventKind::dummy().parser().records(&records).filter_map(text);
        found.map(|(tid, text)| format!("{tid} {text}")).collect()
    }

    #[test]
    fn a_child_needs_its_parent_until_its_exec_and_a_tid_may_be_used_again() {
        let mut census = Census::default();
        census.note_existing(id(1, 1, 0), 0, b"shell");
        map(&mut census, id(1, 1, 0), "/sh");
        census.note_fork(id(1, 1, 1), id(2, 2, 1), &[]);
        census.note_exec(id(2, 2, 3), &[]);
        map(&mut census, id(2, 2, 3), "/ls");
        census.note_exit(id(2, 2, 4), &[]);
        census.note_fork(id(1, 1, 5), id(1, 2, 5), &[]);
        assert_eq!(extracted(&mut census, 2, 2, true), ["1 /sh", "1 shell", "2 /ls", "2 shell"]);
        assert_eq!(extracted(&mut census, 2, 4, true), ["2 /ls", "2 shell"]);
        assert_eq!(extracted(&mut census, 2, 6, false), ["1 /sh", "1 shell", "2 shell"]);
        map(&mut census, id(1, 2, 7), "/plugin");
        assert_eq!(extracted(&mut census, 2, 8, false), ["2 /plugin"]);
    }

    #[test]
    fn pruning_keeps_the_living_the_sighted_and_the_mappings_that_show() {
        let mut census = Census::default();
        census.note_existing(id(1, 1, 0), 0, b"server");
        for tid in 2..100 {
            let seconds = tid.into();
            census.note_fork(id(1, 1, seconds), id(1, tid, seconds), &[]);
            map(&mut census, id(1, tid, seconds), &format!("/jit{tid}"));
            (tid == 50).then(|| census.note_fork(id(1, 1, 50), id(500, 500, 50), &[]));
            (tid != 7).then(|| census.note_exit(id(1, tid, seconds), &[]));
        }
        for seconds in [200, 300] {
            census.note_name(id(1, 1, seconds), b"server");
            census.prune(vec![Sighting { tid: 98, time: 98 * SECOND }], seconds * SECOND, |tid| {
                [1, 500].contains(&tid)
            });
        }
        assert_eq!(Vec::from_iter((0..100).filter(|&tid| census.knows(tid))), [1, 98]);
        // The fork has the time of the 50th mapping, so it may have come just before that.
        let expected = [
            "49 /jit49",
            "50 /jit50",
            "97 /jit97",
            "98 /jit98",
            "99 /jit99",
            "1 server",
            "98 server",
        ];
        assert_eq!(extracted(&mut census, 98, 98, true), expected);
    }
}
