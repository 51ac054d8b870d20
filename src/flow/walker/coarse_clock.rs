//! Who runs, and in which program, when the trace's clock is too coarse to say.
//!
//! Switches and execs can fall between two timestamps,
//! so a packet that enters user code may belong to any of several *candidates*:
//!
//! ```text
//! trace      MTC  TIP.PGD  TIP.PGE  TIP.PGD  MTC
//! records     |        ^ a switch here? ^ or here?
//!            now                           horizon
//! ```
//!
//! The address tells them apart, since a thread goes on where it left off and a program starts at
//! its entry point. The walk then moves its time on to the chosen switch or exec.

use super::state::{Horizon, Walker};
use crate::flow::event::{Runner, Trap, TrapKind};
use crate::flow::sink::FlowSink;
use crate::flow::tally::Doubt;
use crate::image::{ImageId, is_kernel_address};
use crate::pt::Packet;
use crate::recording::Source;

const MAX_CANDIDATES: usize = 64;
/// The kernel restarts an interrupted system call by stepping back over its instruction.
const SYSTEM_CALL_SIZE: u64 = 2;

struct Candidate {
    runner: Runner,
    since: u64,
    is_exec: bool,
}

/// How well an address fits a candidate, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// A new program's entry point.
    Start,
    Possible,
    Unlikely,
    Impossible,
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Notes where the running thread will go on.
    pub(super) fn expect_return(&mut self, trap: Trap) {
        if !self.has_coarse_clock() {
            return;
        }
        match trap.kind {
            TrapKind::SignalReturn => self.resumptions.remove(&self.runner()),
            _ => self.resumptions.insert(self.runner(), (trap.resume, self.now)),
        };
    }

    /// For a TIP.PGE: moves time on to any switch or exec that must have come before it.
    pub(super) fn place_trace_start(&mut self, address: u64) {
        if !self.has_coarse_clock() || is_kernel_address(address) {
            return;
        }
        // Most have no rival even by a looser bound, which takes no look at the packets.
        let period = self.trail.capture.parameters.mtc_period_ns().unwrap_or(u64::MAX);
        if !self.may_change_by(self.now.saturating_add(period).min(self.timing.latest)) {
            return;
        }
        let Horizon { time, last_exit, .. } = self.horizon();
        let candidates = self.candidates(time, true);
        match candidates.last() {
            // It runs on up to the horizon, so nothing can have come in between.
            Some(last) if last_exit <= self.offset && candidates.len() < MAX_CANDIDATES => {
                self.now = last.since
            }
            _ => self.choose(&candidates, address),
        }
        self.doubt_code_if_it_is_replaced(time);
    }

    /// The same for a traced kernel's return to user code. Its switches are seen in the trace.
    pub(super) fn place_return_to_user(&mut self, address: u64) {
        if self.has_coarse_clock() && self.may_change_by(self.timing.latest) {
            let until = self.latest_time();
            self.choose(&self.candidates(until, false), address);
            self.doubt_code_if_it_is_replaced(until);
        }
    }

    /// Flags a packet that says nothing about who wrote it, if another thread may have.
    pub(super) fn doubt_thread_if_it_may_change(&mut self) {
        let until = self.latest_time();
        let switches = self.attribution.possible_between(self.now, until);
        if switches.iter().any(|switch| switch.thread != self.attribution.thread) {
            self.doubt(Doubt::Thread);
        }
    }

    fn may_change_by(&self, time: u64) -> bool {
        let switches = self.attribution.possible_between(self.now, time);
        let thread = switches.first().map_or(self.attribution.thread, |switch| switch.thread);
        let (space, next_exec) = self.trail.space_at(thread, self.now);
        let next_mapping =
            self.trail.capture.history.tasks.spaces.stable_period(space, self.now).end;
        switches.len() > 1 || next_exec.min(next_mapping) <= time
    }

    /// Nothing in the trace says which system call it was that mapped one file over another.
    fn doubt_code_if_it_is_replaced(&mut self, until: u64) {
        /// The old code cannot run this shortly before the new one is mapped.
        const MIN_REMAP_NS: u64 = 2000;
        self.catch_up_with_switches();
        let (space, _) = self.trail.space_at(self.attribution.thread, self.now);
        let spaces = &self.trail.capture.history.tasks.spaces;
        if until.saturating_sub(self.now) > MIN_REMAP_NS
            && let Some(file) = spaces.replacement(space, self.now.saturating_add(1)..=until)
        {
            self.doubt(Doubt::Code(ImageId::of_file(file)));
        }
    }

    /// In time order, starting with the one that the clock itself suggests.
    fn candidates(&self, until: u64, may_switch: bool) -> Vec<Candidate> {
        let switches = match may_switch {
            true => self.attribution.possible_between(self.now, until),
            false => &[],
        };
        let mut candidates = Vec::new();
        for index in 0..switches.len().max(1) {
            let thread =
                switches.get(index).map_or(self.attribution.thread, |switch| switch.thread);
            let mut since =
                if index == 0 { self.now } else { switches[index].arrived.max(self.now) };
            let end = switches.get(index + 1).map_or(until, |next| next.left);
            for number in 0.. {
                if candidates.len() == MAX_CANDIDATES {
                    return candidates;
                }
                let (space, next_exec) = self.trail.space_at(thread, since);
                candidates.push(Candidate {
                    runner: Runner { thread, space },
                    since,
                    is_exec: number > 0,
                });
                if next_exec > end {
                    break;
                }
                since = next_exec;
            }
        }
        candidates
    }

    fn choose(&mut self, candidates: &[Candidate], address: u64) {
        let fits = Vec::from_iter(
            candidates.iter().map(|candidate| (self.fit(candidate, address), candidate)),
        );
        let Some(&(best, chosen)) = fits.iter().min_by_key(|(fit, _)| *fit) else { return };
        let is_rival = |&(fit, other): &(Fit, &Candidate)| {
            other.runner.thread != chosen.runner.thread
                && (fit != Fit::Impossible || best == Fit::Impossible)
        };
        self.now = chosen.since;
        if fits.iter().any(is_rival) {
            self.catch_up_with_switches();
            self.doubt(Doubt::Thread);
        }
    }

    /// Programs can share an entry point. If tracing starts there again, and not just after a fault
    /// there, this time it is an earlier program's.
    fn starts_again_at(&self, address: u64) -> bool {
        let (mut last_ip, mut is_interrupted) = (self.last_ip, false);
        self.packets.ahead().any(|packet| {
            let is_there = packet.follow_ip(&mut last_ip) == Some(address);
            match packet {
                Packet::Fup(_) => is_interrupted = is_there,
                Packet::TipPge(_) => return !std::mem::take(&mut is_interrupted) && is_there,
                _ => {}
            }
            false
        })
    }

    fn fit(&self, &Candidate { runner, since, is_exec }: &Candidate, address: u64) -> Fit {
        let (history, images) = (&self.trail.capture.history, self.graph.images());
        let spaces = &history.tasks.spaces;
        if spaces.find(runner.space, address, since).is_none() {
            return Fit::Impossible;
        }
        let location = images.code(spaces, runner.space, address, since).location;
        if is_exec {
            let is_start = images.is_entry_point(location) && !self.starts_again_at(address);
            return if is_start { Fit::Start } else { Fit::Unlikely };
        }
        let has_stayed_here = |left: u64| {
            let Source::Cpu(cpu) = self.trail.source else { return true };
            let stays = history.schedule.stays_from(runner.thread, left).iter();
            stays.take_while(|stay| stay.times.start < since).all(|stay| stay.cpu == Some(cpu))
        };
        match self.resumptions.get(&runner).filter(|&&(_, left)| has_stayed_here(left)) {
            None => Fit::Possible,
            Some((resume, _)) if [0, SYSTEM_CALL_SIZE].contains(&resume.wrapping_sub(address)) => {
                Fit::Possible
            }
            // A signal's handler.
            Some(_) if images.function(location, false).start == location => Fit::Unlikely,
            Some(_) => Fit::Impossible,
        }
    }
}
