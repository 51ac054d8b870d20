//! Whose code a trace without timestamps runs, going by its addresses.
//!
//! Such a trace's times are byte offsets, which the records' times say nothing about. So before
//! the walk, its packets are read once to find where each exec, and each other process, comes in.

use rustc_hash::FxHashSet;

use super::event::Runner;
use crate::image::{Images, is_kernel_address};
use crate::pt::{Packet, Packets, Segments};
use crate::recording::{Capture, Resident, Source, Stream};

/// Does nothing for a trace with timestamps.
pub fn place_records_in_trace(capture: &mut Capture, images: &Images) {
    if capture.parameters.time_scale.is_some() {
        return;
    }
    for index in 0..capture.streams.len() {
        let stream = &capture.streams[index];
        let candidates = candidates(capture, stream.source);
        let search = |may_start_at_exec| {
            Search::new(capture, images, &candidates, stream.source, may_start_at_exec).run(stream)
        };
        // A trace that starts at an entry point may be that of the program before an exec, or after.
        let mut found = search(false);
        if found.had_choice && found.current + 1 < candidates.len() {
            found = std::cmp::max_by_key(search(true), found, |search| search.current);
        }
        let residents = found.residents;
        capture.history.settle(stream.source, residents);
    }
}

/// Each thread with each of its programs, in the order in which they first ran. Never empty.
fn candidates(capture: &Capture, source: Source) -> Vec<Runner> {
    let history = &capture.history;
    let mut threads = match source {
        Source::Thread(thread) => vec![thread],
        Source::Cpu(cpu) => {
            history.schedule.switches(cpu).iter().map(|switch| switch.thread).collect()
        }
    };
    let mut seen = FxHashSet::default();
    threads.retain(|&thread| seen.insert(thread));
    let programs =
        |thread| history.tasks.spaces_of(thread).map(move |space| Runner { thread, space });
    threads.into_iter().flat_map(programs).collect()
}

struct Search<'a> {
    capture: &'a Capture,
    images: &'a Images,
    candidates: &'a [Runner],
    /// On a CPU, an earlier candidate can come back.
    may_go_back: bool,
    may_start_at_exec: bool,
    had_choice: bool,
    current: usize,
    has_started: bool,
    /// Pages that no candidate has.
    unmapped: FxHashSet<u64>,
    residents: Vec<Resident>,
}

impl<'a> Search<'a> {
    fn new(
        capture: &'a Capture,
        images: &'a Images,
        candidates: &'a [Runner],
        source: Source,
        may_start_at_exec: bool,
    ) -> Self {
        let Runner { thread, space } = candidates[0];
        Self {
            capture,
            images,
            candidates,
            may_go_back: matches!(source, Source::Cpu(_)),
            may_start_at_exec,
            had_choice: false,
            current: 0,
            has_started: false,
            unmapped: FxHashSet::default(),
            residents: vec![Resident { since: 0, thread, space }],
        }
    }

    fn run(mut self, stream: &Stream) -> Self {
        // `interrupted` is where user code will go on, which is no program's start.
        let (mut interrupted, mut is_in_user_code, mut is_in_guest) = (None, false, false);
        for span in &stream.spans {
            let segments = Segments::new(self.capture, span);
            for segment in segments.within(0..usize::MAX) {
                if self.rivals().next().is_none() {
                    return self;
                }
                let (start, mut last_ip) = (span.stream_offset + segment.start.offset as u64, 0);
                for (packet, end) in Packets::new(&segment.bytes, segments.errata).starting_at(0) {
                    let is_in_psb = end <= segment.start.psb.size;
                    let address = packet.follow_ip(&mut last_ip).filter(|_| !is_in_guest);
                    match (packet, address) {
                        (Packet::Pip { non_root, .. }, _) => is_in_guest = non_root,
                        (Packet::TipPgd(_), _) => is_in_user_code = false,
                        (_, Some(address)) if is_kernel_address(address) => is_in_user_code = false,
                        (_, Some(_)) if is_in_psb && segment.start.psb.ip.is_none() => {}
                        (Packet::Fup(_), Some(address)) if !is_in_psb => {
                            interrupted = Some(address)
                        }
                        (_, Some(address)) => {
                            let arrives =
                                !is_in_psb && !is_in_user_code && interrupted != Some(address);
                            self.see(
                                address,
                                arrives,
                                if is_in_psb { start } else { start + end as u64 },
                            );
                            (interrupted, is_in_user_code) = (None, true);
                        }
                        _ => {}
                    }
                }
            }
        }
        self
    }

    /// The other candidates that may run next, the likeliest first.
    fn rivals(&self) -> impl Iterator<Item = usize> + use<> {
        (self.current + 1..self.candidates.len())
            .chain(0..if self.may_go_back { self.current } else { 0 })
    }

    /// `arrives` says that control came from the kernel, and not back to where it was interrupted.
    fn see(&mut self, address: u64, arrives: bool, time: u64) {
        const PAGE_BITS: u32 = 12;
        let (spaces, candidates) = (&self.capture.history.tasks.spaces, self.candidates);
        let maps = |index: usize| spaces.find(candidates[index].space, address, 0).is_some();
        let starts_here = |index: usize| {
            self.images.is_entry_point(
                self.images.code(spaces, candidates[index].space, address, 0).location,
            )
        };
        let is_first = !std::mem::replace(&mut self.has_started, true);
        let next_of = |index: usize| {
            let is_same_thread = candidates.get(index + 1)?.thread == candidates[index].thread;
            Some(index + 1).filter(|&next| arrives && is_same_thread && starts_here(next))
        };
        let mut found = self.current;
        if !maps(found) && !self.unmapped.contains(&(address >> PAGE_BITS)) {
            let Some(rival) = self.rivals().find(|&index| maps(index)) else {
                self.unmapped.insert(address >> PAGE_BITS);
                return;
            };
            found = rival;
        }
        if let Some(next) = next_of(found) {
            let may_be_own_start = (is_first || found != self.current) && starts_here(found);
            self.had_choice |= is_first && may_be_own_start;
            if !may_be_own_start || (is_first && self.may_start_at_exec) {
                found = next;
            }
        }
        if found != self.current {
            let Runner { thread, space } = candidates[found];
            self.current = found;
            self.residents.push(Resident { since: time, thread, space });
        }
    }
}
