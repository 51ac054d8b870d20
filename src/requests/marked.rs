//! Makes requests of the markers that share a process, a name and an id.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::marker_words::{Kind, Marker};
use super::model::{Await, Instant, Piece, Request, Requests};
use crate::calls::{Names, Track};

type Key = (u32, Arc<str>, u64);

struct Open {
    /// Among the requests.
    index: usize,
    is_suspended: bool,
}

struct Assembly<'a> {
    list: &'a mut Vec<Request>,
    open: FxHashMap<Key, Open>,
    /// Requests that ended with no beginning, by index.
    orphans: FxHashMap<Key, usize>,
    /// When each thread last passed a marker of each name.
    last_marks: FxHashMap<(Track, Arc<str>), u64>,
    /// When each thread was first seen.
    births: FxHashMap<Track, u64>,
    suspended: Arc<Await>,
    handed_over: Arc<Await>,
    /// How far one thread's times may lag behind another's.
    slack: u64,
}

/// Each thread's markers must be in order. `step` is the timer's.
pub fn add_marked(
    found: &mut Requests,
    mut markers: Vec<Marker>,
    births: FxHashMap<Track, u64>,
    names: &Names,
    step: Option<u64>,
) {
    markers.sort_by_key(|marker| marker.time);
    let (first, (open, orphans, last_marks)) = (found.list.len(), Default::default());
    let (suspended, handed_over) = (Await::Suspended.into(), Await::HandedOver.into());
    let slack = step.map_or(0, |step| step.saturating_mul(2));
    let list = &mut found.list;
    let mut assembly =
        Assembly { list, open, orphans, last_marks, births, suspended, handed_over, slack };
    for marker in markers {
        let Marker { kind, ref name, id, track, time } = marker;
        if kind == Kind::Instant {
            found.instants.push(Instant { name: name.clone(), id, track, time });
        } else {
            assembly.add(&marker, (names.ids(track).0, name.clone(), id));
            assembly.last_marks.insert((track, marker.name), time);
        }
    }
    for Open { index, .. } in assembly.open.into_values() {
        found.list[index].is_cut = true;
    }
    let mut by_id = FxHashMap::<_, Vec<&Instant>>::default();
    for instant in &found.instants {
        by_id.entry((names.ids(instant.track).0, instant.id)).or_default().push(instant);
    }
    for request in &mut found.list[first..] {
        let Some(all) = by_id.get(&(names.ids(request.last().track).0, request.id)) else {
            continue;
        };
        let later = all[all.partition_point(|instant| instant.time < request.start())..].iter();
        let within = later.take_while(|instant| instant.time <= request.end());
        request.instants = within.map(|&instant| instant.clone()).collect();
    }
}

fn piece_at(track: Track, time: u64) -> Piece {
    let (events, is_inferred, is_outside, waited_at) = Default::default();
    Piece { track, times: time..time, events, is_inferred, is_outside, waited_at }
}

impl Assembly<'_> {
    fn add(&mut self, marker: &Marker, key: Key) {
        let &Marker { kind, id, track, time, .. } = marker;
        let earlier = self.open.remove(&key);
        let open = match earlier {
            Some(open) if kind != Kind::Begin => self.carry_on(open, marker),
            _ if kind == Kind::Begin && self.adopt_orphan(&key, marker) => return,
            _ => {
                earlier.into_iter().for_each(|open| self.list[open.index].is_cut = true);
                let request = Request::new(marker.name.clone(), None, id, piece_at(track, time));
                self.list.push(Request { is_cut: kind != Kind::Begin, ..request });
                if kind == Kind::End {
                    self.orphans.insert(key.clone(), self.list.len() - 1);
                }
                Open { index: self.list.len() - 1, is_suspended: kind == Kind::Suspend }
            }
        };
        if kind != Kind::End {
            self.open.insert(key, open);
        }
    }

    /// With a coarse timer, an end on one thread can seem to come before its beginning on another.
    fn adopt_orphan(&mut self, key: &Key, begin: &Marker) -> bool {
        let Some(orphan) = self.orphans.remove(key).map(|index| &mut self.list[index]) else {
            return false;
        };
        let is_its = orphan.last().track != begin.track && begin.time - orphan.end() <= self.slack;
        orphan.is_cut &= !is_its;
        is_its
    }

    fn carry_on(
        &mut self,
        open: Open,
        &Marker { kind, ref name, track, time, .. }: &Marker,
    ) -> Open {
        let pieces = &mut self.list[open.index].pieces;
        let last = pieces.len() - 1;
        let is_here = pieces[last].track == track && !open.is_suspended;
        // Another thread has resumed it first, as happens if it is handed over before this marker.
        let is_late = kind == Kind::Suspend
            && !is_here
            && pieces[..last].last().is_some_and(|it| it.track == track);
        if is_here {
            pieces[last].times.end = time;
        } else if is_late {
            return open;
        } else {
            // Without a marker that resumes it, the thread had it since it left the last such request.
            let is_inferred = kind != Kind::Resume;
            let free_since =
                self.last_marks.get(&(track, name.clone())).or(self.births.get(&track));
            let free_since = free_since.map_or(0, |&since| since.min(time));
            let start = if is_inferred { free_since.max(pieces[last].times.end) } else { time };
            let waited_at =
                Some(if open.is_suspended { &self.suspended } else { &self.handed_over });
            let waited_at = waited_at.cloned();
            pieces.push(Piece {
                times: start..time,
                is_inferred,
                waited_at,
                ..piece_at(track, time)
            });
        }
        Open { is_suspended: kind == Kind::Suspend, ..open }
    }
}
