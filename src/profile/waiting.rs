//! Adds up waits: by where they happened, by who ended them, and by who had the CPU meanwhile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::builder::ProfileBuilder;
use super::functions::Functions;
use super::model::Profile;
use super::summary::SortKey;
use super::tree::Cost;
use crate::calls::{Histogram, Label, Name, Track, is_managed};
use crate::engine::{Decoder, Stats};
use crate::error::Result;
use crate::recording::ThreadId;
use crate::waits::{Evidence, Party, StackId, Wait, WaitKind, Waits};

#[derive(Clone, Default, Serialize)]
pub struct Sum {
    pub waits: u64,
    pub blocked_ns: u64,
    pub runnable_ns: u64,
    /// How many of the waits have a waker with this evidence.
    pub seen: u64,
    pub likely: u64,
    pub max_ns: u64,
    #[serde(skip)]
    pub durations: Histogram,
}

impl Sum {
    fn add(&mut self, wait: &Wait) {
        let evidence = wait.wakeup.filter(|by| by.waker != Party::Unknown).map(|by| by.evidence);
        self.waits += 1;
        self.blocked_ns += wait.blocked().end - wait.start;
        self.runnable_ns += wait.end - wait.runnable().start;
        self.seen += u64::from(evidence == Some(Evidence::Seen));
        self.likely += u64::from(evidence == Some(Evidence::Likely));
        self.max_ns = self.max_ns.max(wait.duration());
        self.durations.record(wait.duration());
    }

    pub fn time(&self) -> u64 {
        self.blocked_ns + self.runnable_ns
    }

    fn rank(&self, key: SortKey) -> Reverse<Option<u64>> {
        Reverse(match key {
            SortKey::Own | SortKey::Total | SortKey::Instructions => Some(self.time()),
            SortKey::Calls => Some(self.waits),
            SortKey::P50 => self.durations.percentile(50),
            SortKey::P99 => self.durations.percentile(99),
            SortKey::Max => Some(self.max_ns),
            SortKey::Name => None,
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Who {
    pub name: String,
    pub tid: Option<u32>,
    /// `thread`, `untraced`, `timer`, `interrupt`, `idle` or `unknown`.
    pub party: &'static str,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Waker {
    #[serde(flatten)]
    pub who: Who,
    /// Its own frame at the wakeup.
    pub function: Option<Arc<str>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub function: Option<Arc<str>>,
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<Who>,
}

#[derive(Serialize)]
pub struct Row<K> {
    #[serde(flatten)]
    pub key: K,
    #[serde(flatten)]
    pub sum: Sum,
    /// The longest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wakers: Vec<Row<Waker>>,
}

#[derive(Serialize)]
pub struct CpuUser {
    #[serde(flatten)]
    pub who: Who,
    pub time_ns: u64,
}

#[derive(Serialize)]
pub struct WaitSummary {
    #[serde(flatten)]
    pub total: Sum,
    pub has_wakeup_events: bool,
    pub is_sampled: bool,
    pub places: Vec<Row<Place>>,
    pub wakers: Vec<Row<Waker>>,
    pub threads: Vec<Row<Who>>,
    /// Who had the CPU during the runnable time, the longest first.
    pub cpu_users: Vec<CpuUser>,
}

/// The waits of the selected threads and CPUs. Their wakers may be any.
pub struct Waiting<'d, 'r> {
    decoder: &'d Decoder<'r>,
    waits: Waits<'r>,
    pub stats: Stats,
}

impl<'d, 'r> Waiting<'d, 'r> {
    pub fn find(decoder: &'d Decoder<'r>) -> Result<Self> {
        let (waits, stats) = Waits::find_with_stats(decoder, None)?;
        Ok(Self { decoder, waits, stats })
    }

    fn selected(&self) -> impl Iterator<Item = &Wait> {
        let selection = &self.decoder.selection;
        self.waits.all().iter().filter(move |wait| {
            let cpu = || self.waits.cpus(wait).map(|(left, _)| left);
            selection.selected.threads[wait.thread.0 as usize]
                && (!selection.has_cpus() || selection.has_cpu(cpu()))
                && (!self.decoder.only_managed
                    || self.stack(wait.stack).iter().any(|it| it.is_function()))
        })
    }

    /// The frames that were asked for, outermost first.
    fn stack(&self, id: StackId) -> Vec<Name> {
        let Decoder { only_managed, recording, .. } = self.decoder;
        let mut stack = self.waits.stack(id);
        stack.retain(|&name| !only_managed || is_managed(name, &recording.images));
        stack
    }

    fn own_frame(&self, id: StackId) -> Option<Name> {
        let managed = || self.stack(id).into_iter().rfind(|name| name.is_function());
        self.decoder.only_managed.then(managed).flatten().or(self.waits.own_frame(id))
    }

    /// Nothing but the waits, each under its stack.
    pub fn profile(&self, by_thread: bool) -> Profile {
        let recording = self.decoder.recording;
        let functions = Functions::new(self.waits.names(), &recording.images);
        let (mut builder, mut sums) = (ProfileBuilder::new(&functions, by_thread), Vec::new());
        let mut places = FxHashMap::default();
        for wait in self.selected() {
            let key = (wait.thread, wait.stack, wait.kind == WaitKind::Preempted);
            let place = *places.entry(key).or_insert_with(|| {
                sums.push((key, 0));
                sums.len() - 1
            });
            sums[place].1 += wait.duration();
        }
        for ((thread, stack, is_preempted), time) in sums {
            let label = Name::from(Label::off_cpu(is_preempted));
            let chain = self.stack(stack).into_iter().chain([label]);
            builder.add_chain(thread, chain, Cost { time, ..Cost::default() });
        }
        let (resolution, is_sampled) =
            (recording.timer_resolution(), recording.capture.is_sampled());
        Profile { resolution, is_sampled, ..builder.finish() }
    }

    fn who(&self, party: Party) -> Who {
        let tid = match party {
            Party::Thread(thread) => Some(self.waits.names().ids(Track::Thread(thread)).1),
            _ => self.waits.tid(party),
        };
        Who { name: self.waits.name(party), tid, party: party.kind() }
    }

    /// Untraced threads of one name share a row, since a busy machine has hundreds.
    fn rank_cpu_users(&self, times: BTreeMap<Party, u64>) -> Vec<CpuUser> {
        let mut users = BTreeMap::new();
        for (party, time) in times.into_iter().filter(|&(_, time)| time > 0) {
            let who = self.who(party);
            let key = (who.name.clone(), who.party, party.thread());
            let user = users.entry(key).or_insert(CpuUser { who: who.clone(), time_ns: 0 });
            user.who.tid.take_if(|tid| Some(*tid) != who.tid);
            user.time_ns += time;
        }
        let mut users = Vec::from_iter(users.into_values());
        users.sort_by_key(|user| Reverse(user.time_ns));
        users
    }

    pub fn summary(&self, by_thread: bool, sort: SortKey) -> WaitSummary {
        let (mut total, mut cpu_users) = (Sum::default(), BTreeMap::<Party, u64>::new());
        // There are far fewer of these than waits, so names are looked up once for each.
        let mut alike = FxHashMap::<(ThreadId, _, _, _), Vec<&Wait>>::default();
        for wait in self.selected() {
            total.add(wait);
            let waker = wait.wakeup.map(|by| (by.waker, by.stack));
            alike.entry((wait.thread, wait.stack, wait.kind, waker)).or_default().push(wait);
            let mut unknown = wait.end - wait.runnable().start;
            for (party, times) in self.waits.cpu_users(wait) {
                *cpu_users.entry(party).or_default() += times.end - times.start;
                unknown = unknown.saturating_sub(times.end - times.start);
            }
            *cpu_users.entry(Party::Unknown).or_default() += unknown;
        }

        let (mut places, mut wakers, mut threads) = (Rows::new(), Rows::new(), Rows::new());
        let function = |stack| Some(self.waits.names().of(self.own_frame(stack)?));
        for ((thread, stack, kind, waker), waits) in alike {
            let (party, waker_stack) = waker.unwrap_or((Party::Unknown, None));
            let waker = Waker { who: self.who(party), function: waker_stack.and_then(function) };
            let waker = Some(waker).filter(|_| kind != WaitKind::Preempted);
            let thread = self.who(Party::Thread(thread));
            let (function, kind) = (function(stack), kind.name());
            let place = Place { function, kind, thread: by_thread.then(|| thread.clone()) };
            add(&mut places, place, waker.clone(), &waits);
            add(&mut threads, thread, waker.clone(), &waits);
            waker.into_iter().for_each(|waker| add(&mut wakers, waker, None, &waits));
        }
        let capture = &self.decoder.recording.capture;
        WaitSummary {
            total,
            has_wakeup_events: !capture.history.wakeups.is_empty(),
            is_sampled: capture.is_sampled(),
            places: ranked(places, sort),
            wakers: ranked(wakers, sort),
            threads: ranked(threads, sort),
            cpu_users: self.rank_cpu_users(cpu_users),
        }
    }
}

/// Each with the sums by waker.
type Rows<K> = BTreeMap<K, (Sum, BTreeMap<Waker, Sum>)>;

fn add<K: Ord>(rows: &mut Rows<K>, key: K, waker: Option<Waker>, waits: &[&Wait]) {
    let (sum, wakers) = rows.entry(key).or_default();
    let of_waker = waker.map(|waker| wakers.entry(waker).or_default());
    for sum in of_waker.into_iter().chain([sum]) {
        waits.iter().for_each(|wait| sum.add(wait));
    }
}

fn ranked<K>(rows: Rows<K>, sort: SortKey) -> Vec<Row<K>> {
    let row = |(key, (sum, wakers)): (K, (Sum, BTreeMap<Waker, Sum>))| {
        let wakers = wakers.into_iter().map(|(key, sum)| Row { key, sum, wakers: Vec::new() });
        let mut wakers = Vec::from_iter(wakers);
        wakers.sort_by_key(|row| row.sum.rank(SortKey::Total));
        Row { key, sum, wakers }
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(row));
    rows.sort_by_cached_key(|row| row.sum.rank(sort));
    rows
}
